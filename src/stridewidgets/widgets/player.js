// Plays a script that Python wrote. It moves highlights and never computes a position.
const CONTROLS = `<div class="sw-figure"></div><div class="sw-sum"></div><div class="sw-note"></div>
<div class="sw-row"><button aria-label="Previous step">‹</button><button class="sw-main"></button>
<button aria-label="Next step">›</button><input type="range" min="0" aria-label="Step">
<span class="sw-count"></span><select aria-label="Speed"><option value="0.5">½×<option value="1" selected>1×
<option value="2">2×<option value="4">4×<option value="16">16×</select>
<select aria-label="Tensor to walk"></select></div><div class="sw-spoken" aria-live="polite"></div>`;

function span(words, dim) {
  return Object.assign(document.createElement("span"), { textContent: words, className: `d${dim % 6}` });
}

// JupyterLab takes plain keys as its own commands. Shift+Enter and other chords stay with it.
function keepKeys(root, handle) {
  root.onkeydown = (event) => {
    const chord = event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && event.key === "Enter");
    if (chord || event.key === "Escape") return;
    event.stopPropagation();
    handle?.(event);
  };
}

function player(model, parent) {
  const root = Object.assign(document.createElement("div"), { className: "sw sw-walk", innerHTML: CONTROLS });
  parent.append(root);
  const all = (selector, within = root) => [...within.querySelectorAll(selector)];
  const [figure, sum, note, , spoken] = root.children;
  const [back, play, next] = all("button");
  const [speed, chooser] = all("select");
  const [slider, count] = all("input, .sw-count");
  let script, walk, layer, cells, hops, label, timer, step, inspected;

  function mark(name, slot) {
    all(`.${name}`, figure).forEach((node) => node.classList.remove(name));
    if (slot) all(`[data-slot="${slot}"]`).forEach((node) => node.classList.add(name));
  }

  function follow(within, part) {
    const closeUp = within.querySelector(".close-up");
    if (!closeUp) return;
    const shown = +closeUp.dataset.shown, width = closeUp.getAttribute("width");
    const slots = closeUp.firstChild, total = slots.children.length;
    const first = Math.max(0, Math.min(part - (shown >> 1), total - shown));
    slots.setAttribute("transform", `translate(${(-first * width) / shown} 3)`);
    within.querySelector(".window").setAttribute("x", (first * width) / total);
  }

  function address(of, at) {
    const entries = of.indices[at] ? of.indices[at].split(", ") : [];
    const index = entries.flatMap((entry, dim) => [dim ? ", " : "", span(entry, dim)]);
    const terms = entries.flatMap((entry, dim) => [" + ", span(`${entry}×${of.strides[dim]}`, dim)]);
    const [position] = script.strips[of.strip][of.parts[at]];
    sum.replaceChildren(`${of.name}[`, ...(index.length ? index : ["()"]), `] → ${of.offset}`, ...terms, ` = position ${position}`);
  }

  function speak() {
    if (!timer) spoken.textContent = `${sum.textContent}. ${note.textContent}`;
  }

  function show() {
    const total = walk.parts.length, part = walk.parts[step], hop = walk.hops[step - 1];
    slider.value = step;
    count.textContent = `${total && step + 1} / ${total}`;
    slider.setAttribute("aria-valuetext", count.textContent);
    figure.classList.remove("inspecting");
    mark("lit");
    mark("here", total && `${walk.strip}:${part}`);
    if (!total) return sum.replaceChildren(`${walk.name} has no elements to walk`), note.replaceChildren();
    cells.forEach((cell, at) => cell.classList.toggle("twin", at !== step && walk.parts[at] === part));
    layer.classList.toggle("started", step > 0);
    hops.forEach((path, at) => {
      path.classList.toggle("past", at < step - 1);
      path.classList.toggle("now", at === step - 1);
    });
    const [distance, dim, x, y, skipped] = hop ?? ["", 0, 0, 0];
    label.textContent = distance;
    for (const [name, value] of Object.entries({ x, y, class: `now d${dim % 6}` })) label.setAttribute(name, value);
    follow(layer, part);
    address(walk, step);
    const value = script.strips[walk.strip][part][1];
    const move = !hop ? "The walk starts at the offset." : skipped
      ? `Skips ${skipped} not drawn: hop ${distance}.`
      : `Dim ${dim} goes up by one${dim < walk.strides.length - 1 ? " and later dims restart" : ""}: hop ${distance}.`;
    note.textContent = value === undefined ? move : `${move} The slot holds ${value}.`;
  }

  // Light one slot and every drawn index that reads it.
  function inspect(slot, cell) {
    const [strip, part] = slot.split(":").map(Number);
    const [position, value] = script.strips[strip][part];
    const readers = script.walks.filter((of) => of.strip === strip).map((of) => {
      const drawn = of.indices.filter((_, at) => of.parts[at] === part).slice(0, 4), reads = of.reads[part];
      if (reads === "0") return `no index of ${of.name}`;
      const names = drawn.map((index) => `${of.name}[${index || "()"}]`).join(", ");
      return reads === `${drawn.length}` ? names : `${reads} ${reads === "1" ? "index" : "indices"} of ${of.name}${names && ` (${names}, …)`}`;
    });
    figure.classList.add("inspecting");
    mark("lit", slot);
    if (cell) address(...cell);
    else sum.textContent = `position ${position}${value === undefined ? "" : ` holds ${value}`}`;
    note.textContent = `Read by ${readers.join("; ")}.`;
  }

  function cellAt(node) {
    const panel = node.closest("[data-panel]");
    return panel && [script.walks[panel.dataset.panel], all("[data-slot]", panel).indexOf(node)];
  }

  function go(to) {
    step = Math.max(0, Math.min(to, walk.parts.length - 1));
    show();
    speak();
    // The kernel hears of the step, for linked widgets, but nothing here waits for it.
    model.set("step", step);
    model.save_changes();
  }

  function setPlaying(playing) {
    clearInterval(timer);
    timer = playing && setInterval(() => {
      go(step + 1);
      if (step >= walk.parts.length - 1) setPlaying(false);
    }, 700 / speed.value);
    play.textContent = play.ariaLabel = playing ? "Pause" : "Play";
  }

  function toggle() {
    if (!timer && step >= walk.parts.length - 1) go(0);
    setPlaying(!timer);
    speak();
  }

  function seek(to) {
    setPlaying(false);
    go(to);
  }

  function choose() {
    const number = Math.min(model.get("walked"), script.walks.length - 1);
    walk = script.walks[(chooser.value = number)];
    // A strip shows the walked tensor's path, or else that of its own last tensor.
    for (const node of all("[data-layer]")) {
      const { strip } = script.walks[node.dataset.layer];
      const visible = strip === walk.strip ? number : script.walks.findLastIndex((of) => of.strip === strip);
      node.style.display = +node.dataset.layer === visible ? "" : "none";
      node.classList.remove("started");
    }
    label?.remove();
    layer = root.querySelector(`[data-layer="${number}"]`);
    mark("twin");
    cells = all(`[data-panel="${number}"] [data-slot]`);
    hops = all(".hops path", layer);
    label = document.createElementNS("http://www.w3.org/2000/svg", "text");
    layer.querySelector(".distances")?.append(label);
    slider.max = Math.max(walk.parts.length - 1, 0);
    for (const control of [back, play, next, slider]) control.disabled = walk.parts.length < 2;
    step = Math.min(model.get("step"), slider.max);
    setPlaying(false);
    show();
  }

  function load() {
    script = model.get("script");
    figure.innerHTML = script.svg;
    const picture = figure.firstChild;
    picture.setAttribute("role", "group");
    picture.style.width = `${picture.getAttribute("width") * 1.2}px`;
    for (const node of all(".slots")) {
      Object.assign(node, { tabIndex: 0, role: "group", ariaLabel: "Storage. Arrow keys inspect its slots." });
    }
    chooser.replaceChildren(...script.walks.map((of, number) => new Option(`walk ${of.name}`, number)));
    chooser.hidden = script.walks.length < 2;
    choose();
  }

  function inspectByKey(slots, to) {
    const { strip } = script.walks[slots.closest("[data-layer]").dataset.layer];
    inspected = Math.max(0, Math.min(to, script.strips[strip].length - 1));
    setPlaying(false);
    follow(slots, inspected);
    inspect(`${strip}:${inspected}`);
    speak();
  }

  back.onclick = () => seek(step - 1);
  next.onclick = () => seek(step + 1);
  play.onclick = toggle;
  slider.oninput = () => seek(+slider.value);
  speed.onchange = () => setPlaying(!!timer);
  chooser.onchange = () => {
    model.set("walked", +chooser.value);
    go(0);
  };
  figure.onpointerover = ({ target }) => {
    const node = target.closest("[data-slot]");
    if (!node) return show();
    inspect(node.dataset.slot, cellAt(node));
    const within = node.closest(".path")?.closest(".slots");
    if (within) follow(within, +node.dataset.slot.split(":")[1]);
  };
  figure.onpointerleave = show;
  figure.onclick = ({ target }) => {
    const node = target.closest("[data-panel] [data-slot]");
    if (!node) return;
    const [of, at] = cellAt(node);
    model.set("walked", script.walks.indexOf(of));
    seek(at);
  };
  figure.addEventListener("focusin", ({ target }) => target.matches(".slots:focus-visible") && inspectByKey(target, 0));
  figure.addEventListener("focusout", show);
  keepKeys(root, (event) => {
    const { key, target } = event;
    const slots = target.closest(".slots"), from = slots ? inspected ?? 0 : step;
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: Infinity }[key];
    if (target.matches("select") || (to === undefined && (key !== " " || target.matches("button")))) return;
    event.preventDefault();
    if (to === undefined) toggle();
    else if (slots) inspectByKey(slots, to);
    else seek(to);
  });

  const listeners = {
    "change:script": load,
    "change:walked": choose,
    "change:step": () => {
      const wanted = Math.min(model.get("step"), slider.max);
      if (wanted !== step) (step = wanted), show();
    },
  };
  for (const [event, listener] of Object.entries(listeners)) model.on(event, listener);
  const watcher = new IntersectionObserver((seen) => seen.at(-1).isIntersecting || setPlaying(false));
  watcher.observe(root);
  load();
  return () => {
    clearInterval(timer);
    watcher.disconnect();
    for (const [event, listener] of Object.entries(listeners)) model.off(event, listener);
  };
}
