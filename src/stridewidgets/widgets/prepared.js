// `explore` on a page with no kernel: a choice among pictures that Python drew beforehand.
const CHOICE = `<div class="sw-row"><label>Apply <select></select></label>
<span class="muted">To type your own, run this lesson in Jupyter.</span></div>`;

function render({ model, el }) {
  const root = Object.assign(document.createElement("div"), { className: "sw", innerHTML: CHOICE });
  const stage = document.createElement("div"), choice = root.querySelector("select");
  const scripts = model.get("scripts");
  let stop;
  choice.append(...Object.keys(scripts).map((name) => new Option(name)));
  choice.onchange = () => {
    stop?.();
    stage.replaceChildren();
    stop = play(scripts[choice.value], stage);
  };
  el.append(root, stage);
  choice.onchange();
}

export default { render };
