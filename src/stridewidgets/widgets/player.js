// Plays a picture that Python drew (pictures/picture.py). It knows nothing of tensors.
const CONTROLS = `<div class="sw-figure" role="group"></div><div class="sw-row">
<button aria-label="Previous step">‹</button><button class="sw-main"></button>
<button aria-label="Next step">›</button><input type="range" aria-label="Step">
<span class="sw-count"></span><select aria-label="Speed"><option value="0.5">½×
<option value="1" selected>1×<option value="2">2×<option value="4">4×<option value="16">16×</select>
<select aria-label="What to walk"></select></div><div class="sw-caption"></div>`;

// JupyterLab takes plain keys as its own commands. Shift+Enter and other chords stay with it.
function keepKeys(root, handle) {
  root.onkeydown = (event) => {
    const chord = event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && event.key === "Enter");
    if (chord || event.key === "Escape") return;
    event.stopPropagation();
    handle?.(event);
  };
}

const inflate = (bytes) => new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();

// Plays a picture's script inside another widget. Returns the clean-up.
function play(script, parent) {
  const [walked, step] = JSON.parse(script).opens, state = { script, walked, step };
  const set = (name, value) => (state[name] = value);
  return player({ get: (name) => state[name], set, on() {}, off() {}, save_changes() {} }, parent);
}

function player(model, parent) {
  const root = Object.assign(document.createElement("div"), { className: "sw sw-walk", innerHTML: CONTROLS });
  parent.append(root);
  const all = (selector) => [...root.querySelectorAll(selector)];
  const [figure, controls, caption] = root.children;
  const [back, toggler, next, slider, count, speed, chooser] = controls.children;
  let tracks = [], parts = {}, frames = [], step, timer, undo = [];
  const sizes = new ResizeObserver((seen) => {
    for (const { target } of seen) target.tabIndex = target.scrollWidth > target.clientWidth ? 0 : -1;
  });
  const nodes = (keys) => keys?.split(" ").flatMap((key) => parts[key] ?? []) ?? [];

  function change(node, name, value) {
    const old = node.getAttribute(name);
    const write = (to) => (to === null ? node.removeAttribute(name) : node.setAttribute(name, to));
    undo.push(() => write(old));
    write(value);
  }

  const mark = (node, name) => change(node, "class", `${node.getAttribute("class") ?? ""} ${name}`);
  const within = (key, tag) => nodes(key).map((node) => node.querySelector(tag) ?? node);

  // Each step starts from the picture as drawn, so going back needs no code of its own.
  function show(list, at) {
    while (undo.length) undo.pop()();
    const frame = list[at] ?? {};
    for (const { lit, show, hide, paint = [] } of list.slice(0, at + 1)) {
      for (const node of nodes(lit)) if (node.parentNode.matches(".trail")) mark(node, "past");
      for (const node of nodes(hide)) change(node, "display", "none");
      for (const node of nodes(show)) change(node, "display", null);
      for (const [key, label, fill] of paint) {
        for (const node of within(key, "text")) {
          const old = node.textContent;
          undo.push(() => (node.textContent = old));
          node.textContent = label;
        }
        for (const node of nodes(key)) {
          if (!node.querySelector("rect")) continue;
          change(node, "class", fill ? "filled" : "hollow");
          change(node.firstChild, "fill", fill || "none");
        }
      }
    }
    for (const [key, data] of frame.shape ?? []) for (const node of within(key, "path")) change(node, "d", data);
    for (const node of nodes(frame.lit)) mark(node, "lit");
    for (const node of nodes(frame.bad)) mark(node, "lit wrong");
    caption.innerHTML = frame.caption ?? "";
  }

  function refresh() {
    show(frames, step);
    slider.value = step;
    slider.ariaValueText = count.textContent = `${step + 1} / ${frames.length}`;
  }

  // A copy of the cell as it was stays in place until the new value has flown in.
  function fly([from, to], old) {
    const [source] = nodes(from), [target] = nodes(to), flyer = target.cloneNode(true);
    const [a, b] = [source, target].map((node) => node.getBoundingClientRect());
    const scale = target.getScreenCTM().a;
    const start = `translate(${(a.x - b.x) / scale}px,${(a.y - b.y) / scale}px)`;
    target.parentNode.append(old, flyer);
    target.style.visibility = "hidden";
    const land = () => (old.remove(), flyer.remove(), (target.style.visibility = ""));
    undo.push(land);
    const timing = { duration: 500 / Math.max(speed.value, 1), easing: "ease-in-out" };
    const flight = flyer.animate({ transform: [start, "none"] }, timing);
    undo.push(() => flight.cancel());
    flight.onfinish = land;
  }

  // In a narrow window a block scrolls, and follows what is lit.
  function follow() {
    for (const node of all(".sw-figure :not(.trail) > .lit")) {
      const block = node.closest("div"), seen = block.getBoundingClientRect(), box = node.getBoundingClientRect();
      if (box.width && (box.left < seen.left || box.right > seen.right)) block.scrollLeft += box.left - seen.left - seen.width / 2;
    }
  }

  function go(to) {
    const moving = to === step + 1 && !matchMedia("(prefers-reduced-motion)").matches;
    const moves = (moving && frames[to]?.move) || [];
    show(frames, step);
    const olds = moves.map(([, key]) => nodes(key)[0].cloneNode(true));
    step = Math.max(0, Math.min(to, frames.length - 1));
    refresh();
    follow();
    moves.forEach((move, at) => fly(move, olds[at]));
    // The kernel hears of the step, for linked widgets, but nothing here waits for it.
    model.set("step", step);
    model.save_changes();
  }

  function setPlaying(playing) {
    clearInterval(timer);
    timer = playing && setInterval(() => {
      go(step + 1);
      if (step >= frames.length - 1) setPlaying(false);
    }, 800 / speed.value);
    toggler.textContent = playing ? "Pause" : "Play";
    caption.ariaLive = playing ? "off" : "polite";
  }

  function toggle() {
    if (!timer) go(step < frames.length - 1 ? step + 1 : 0);
    setPlaying(!timer);
  }

  function seek(to) {
    setPlaying(false);
    go(to);
  }

  function choose() {
    frames = tracks[(chooser.value = model.get("walked"))]?.frames ?? [];
    slider.max = frames.length - 1;
    count.style.width = `${2 * `${frames.length}`.length + 3}ch`;
    for (const control of [back, toggler, next, slider]) control.disabled = frames.length < 2;
    step = Math.max(0, Math.min(model.get("step"), frames.length - 1));
    setPlaying(false);
    refresh();
  }

  async function load() {
    const sent = model.get("script");
    const script = JSON.parse(typeof sent === "string" ? sent : await inflate(sent));
    if (sent !== model.get("script")) return;
    sizes.disconnect();
    figure.innerHTML = script.figure;
    figure.ariaLabel = script.label;
    tracks = script.tracks;
    for (const track of tracks) {
      if (!track.steps.length) continue;
      const forms = track.frames.map((frame) => JSON.stringify(frame));
      const filled = (values) => forms[values[0]].replace(/{(\d+)}/g, (_, at) => JSON.stringify(`${values[at]}`).slice(1, -1));
      track.frames = JSON.parse(`[${track.steps.map(filled)}]`);
    }
    parts = {};
    const counts = {};
    for (const node of all("[data-k]")) {
      const key = node.dataset.k;
      (parts[key] ??= []).push(node);
      counts[key] ??= 0;
      for (const child of node.children) parts[`${key}.${(child.number = counts[key]++)}`] = [child];
    }
    for (const { cells } of tracks) for (const node of nodes(cells)) node.classList.add("cells");
    // A block that scrolls must be within reach of the keyboard.
    for (const block of all(".sw-figure > div > div")) sizes.observe(block);
    chooser.replaceChildren(...tracks.map(({ name }, number) => new Option(name, number)));
    chooser.hidden = tracks.length < 2;
    controls.hidden = !tracks.some(({ frames }) => frames.length > 1);
    choose();
  }

  function pointed({ target }) {
    const cell = target.closest(".cells > *"), key = cell?.parentNode.dataset.k;
    return cell && [tracks.findIndex(({ cells }) => cells === key), cell.number];
  }

  function select(number, at) {
    model.set("walked", number);
    choose();
    go(at);
  }

  back.onclick = () => seek(step - 1);
  next.onclick = () => seek(step + 1);
  toggler.onclick = toggle;
  slider.oninput = () => seek(+slider.value);
  speed.onchange = () => setPlaying(!!timer);
  chooser.onchange = () => select(+chooser.value, 0);
  let previewing;
  figure.onpointerover = figure.onpointerleave = (event) => {
    const found = pointed(event);
    if (found) show(tracks[found[0]].frames, found[1]);
    else if (previewing) refresh();
    previewing = found;
  };
  figure.onclick = (event) => pointed(event) && select(...pointed(event));
  keepKeys(root, (event) => {
    const { key, target } = event;
    const to = { ArrowLeft: step - 1, ArrowRight: step + 1, Home: 0, End: Infinity }[key];
    if (target.matches("select") || (to === undefined && (key !== " " || target.matches("button")))) return;
    event.preventDefault();
    if (to === undefined) toggle();
    else seek(to);
  });

  const listeners = Object.entries({
    "change:script": load,
    "change:walked": choose,
    "change:step": () => model.get("step") === step || choose(),
  });
  for (const [event, listener] of listeners) model.on(event, listener);
  const watcher = new IntersectionObserver((seen) => seen.at(-1).isIntersecting || setPlaying(false));
  watcher.observe(root);
  load();
  return () => {
    clearInterval(timer);
    watcher.disconnect();
    sizes.disconnect();
    for (const [event, listener] of listeners) model.off(event, listener);
  };
}
