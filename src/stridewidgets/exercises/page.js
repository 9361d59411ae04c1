// Marks the paper answers of a page. Python has put each right answer beside its field.
window.swMarking ??= (() => {
  // Brackets, quotes, spaces and capitals make no difference.
  const words = (text) => text.toLowerCase().replace("torch.size", "").match(/[^\s,()[\]"'‘’“”]+/g) ?? [];
  const near = (wanted, given) =>
    wanted === given || Math.abs(wanted - given) <= (/[.e]/.test(wanted) ? 1e-4 * Math.abs(wanted) : 0);

  function same(wanted, given) {
    const [these, those] = [wanted, given.replaceAll("−", "-")].map(words);
    return these.length === those.length && these.every((word, at) => near(word, those[at]));
  }

  function mark(form) {
    const inputs = [...form.querySelectorAll("input")];
    let right = 0;
    for (const input of inputs) {
      const field = input.closest(".sw-field");
      const state = !input.value.trim() ? "blank" : same(input.dataset.answer, input.value) ? "right" : "wrong";
      right += state === "right";
      field.dataset.state = state;
      field.querySelector(".sw-mark").textContent = { right: "✓ right", wrong: "✗ not right", blank: "still blank" }[state];
      field.querySelector(".sw-review")?.toggleAttribute("hidden", state === "right");
    }
    const { passMark } = form.dataset;
    const passed = right >= (passMark || inputs.length);
    const score = `${right} of ${inputs.length} right${passMark && `, and the pass mark is ${passMark}`}.`;
    const verdict = !passed ? "Not yet." : passMark ? "Passed." : "Correct.";
    form.querySelector(".sw-score").textContent = inputs.length > 1 ? `${verdict} ${score}` : verdict;
    form.querySelector(".sw-why").hidden = !passed;
    for (const note of form.querySelectorAll("[data-after]")) {
      note.hidden = !JSON.parse(note.dataset.after).every((wrong, at) => same(wrong, inputs[at].value));
    }
  }

  addEventListener("submit", (event) => {
    if (!event.target.closest(".sw-exercise")) return;
    event.preventDefault();
    mark(event.target);
  });
  return true;
})();
