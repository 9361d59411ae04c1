export default { render: ({ model, el }) => player(model, el) };
