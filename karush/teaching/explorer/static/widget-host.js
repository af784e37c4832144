// The host in a notebook: an anywidget model.

import { createElement } from "./dom.js";
import { ExplorerView } from "./view.js";

export default {
  render({ model, el }) {
    // The shadow root keeps the notebook's styles out, and the attribute keeps JupyterLab's shortcuts out.
    const host = createElement("div", { "data-lm-suppress-shortcuts": true });
    const root = el.appendChild(host).attachShadow({ mode: "open" });
    root.append(createElement("style", {}, model.get("stylesheet")));
    const view = new ExplorerView(root, (command) => model.send({ command: JSON.stringify(command) }));
    const receiveFrame = () => view.receiveFrame(JSON.parse(model.get("frame")));
    model.on("change:frame", receiveFrame);
    receiveFrame();
    return () => {
      model.off("change:frame", receiveFrame);
      view.dispose();
    };
  },
};
