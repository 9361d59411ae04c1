const FORM = `<form class="sw-row"><label>shape <input type="text" size="12"></label>
<label>strides <input type="text" size="14"></label><label>offset <input type="text" size="4"></label>
<button>Set</button></form>
<form class="sw-row"><select aria-label="Operation"></select><input type="text" size="14" aria-label="Arguments">
<button class="sw-main">Apply</button><button type="button">Make contiguous</button><button type="button">Undo</button></form>
<div class="sw-remark" role="status"></div>`;

function render({ model, el }) {
  const root = Object.assign(document.createElement("div"), { className: "sw sw-explore", innerHTML: FORM });
  const code = Object.assign(document.createElement("pre"), { className: "sw sw-code" });
  const [layout, call, remark] = root.children;
  const fields = [...layout.querySelectorAll("input")];
  const [operation, typed, , contiguous, undo] = call.elements;
  const suggest = () => (typed.value = model.get("form").suggestions[operation.value]);

  function show() {
    const form = model.get("form");
    remark.textContent = form.problem || form.remark || "Edit the numbers, or apply an operation.";
    remark.classList.toggle("sw-problem", !!form.problem);
    code.textContent = form.code;
    undo.disabled = !form.can_undo;
    // After a refusal, what was typed stays there to be corrected.
    if (form.problem) return;
    fields.forEach((field, at) => (field.value = form.layout[at]));
    suggest();
  }

  const submit = (message) => (event) => {
    event.preventDefault();
    model.send(message());
  };
  operation.append(...Object.keys(model.get("form").suggestions).map((name) => new Option(name)));
  operation.onchange = suggest;
  layout.onsubmit = submit(() => ["as_strided", ...fields.map((field) => field.value)]);
  call.onsubmit = submit(() => [operation.value, typed.value]);
  contiguous.onclick = submit(() => ["contiguous"]);
  undo.onclick = submit(() => ["undo"]);
  keepKeys(root);

  el.append(root);
  const stop = player(model, el);
  el.append(code);
  model.on("change:form", show);
  show();
  return () => {
    stop();
    model.off("change:form", show);
  };
}

export default { render };
