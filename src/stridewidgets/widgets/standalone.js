// Stands in for the kernel's side of a widget, in a page that has no kernel.
function mount(widget, state) {
  const listeners = {};
  const model = {
    get: (name) => state[name],
    set(name, value) {
      state[name] = value;
      listeners[`change:${name}`]?.forEach((listener) => listener());
    },
    on: (event, listener) => (listeners[event] ??= []).push(listener),
    off() {},
    save_changes() {},
  };
  widget.render({ model, el: document.currentScript.previousElementSibling });
}
