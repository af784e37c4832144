// The host of `karush explore`: a WebSocket to the local server.

import { ExplorerView } from "./view.js";

const socket = new WebSocket(`ws://${location.host}/socket${location.search}`);
const view = new ExplorerView(document.querySelector("main"), (command) =>
  socket.send(JSON.stringify(command)),
);
socket.addEventListener("open", () => view.sendCommand({ type: "sync" }));
socket.addEventListener("message", (event) => view.receiveFrame(JSON.parse(event.data)));
socket.addEventListener("close", () =>
  view.disconnect("The connection to Python has closed. Run karush explore again."),
);
