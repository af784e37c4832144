// The host of `karush explore --html`: a recording inside the page, as gzipped JSON in Base64.

import { Player } from "./player.js";
import { ExplorerView } from "./view.js";

const bytes = Uint8Array.from(atob(document.querySelector("#recording").textContent), (character) =>
  character.charCodeAt(0),
);
const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
const player = new Player(await new Response(stream).json());
const view = new ExplorerView(document.querySelector("main"), (command) =>
  queueMicrotask(() => view.receiveFrame(player.applyCommand(command))),
);
view.sendCommand({ type: "sync" });
