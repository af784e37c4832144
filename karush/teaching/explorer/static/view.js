// The explorer's view, which is the same in every host. It sends commands and draws frames.

import { Connection } from "./connection.js";
import { Controls } from "./controls.js";
import { createElement, setAttributes, setText, setVisible } from "./dom.js";
import { attachKeyboardInput, KEYBOARD_HELP } from "./keyboard.js";
import {
  ClassifierPanel,
  ConditionPanel,
  createCard,
  formatProblem,
  listFailures,
  VerdictPanel,
} from "./panels.js";
import { Plane } from "./plane.js";
import { attachPointerInput } from "./pointer.js";
import { Staircase } from "./staircase.js";
import { PointTable } from "./table.js";
import { Legend, Toolbar } from "./toolbar.js";

const REPLY_TIMEOUT_MILLISECONDS = 2000;
const BOUNDARY_HELP = "Drag the boundary, its handles or a margin to see which KKT condition fails.";
const LIVE_HELP = `Drag a point; click to add one, double-click to relabel, right-click to delete. ${BOUNDARY_HELP}`;
const RECORDING_HELP =
  `This page holds the exact solution for each λ on the slider. ${BOUNDARY_HELP}\n` +
  "Editing points, kernel parameters and the logistic loss need Python: run karush explore.";

export class ExplorerView {
  frame = null;
  tool = "add-negative";
  selection = null; // a row, "boundary" or null
  drag = null;
  #hoveredRow = null;
  #drawnFrame = null;
  #drawnFrameCount = 0;
  #needsFullDraw = false;
  #animationRequest = null;
  #replyTimer = null;
  #isDisconnected = false;

  /** `transmit` passes a command to the host, which answers by calling `receiveFrame`. */
  constructor(parent, transmit) {
    this.connection = new Connection(transmit);
    this.plane = new Plane();
    this.staircase = new Staircase();
    this.table = new PointTable(this);
    this.controls = new Controls((command) => this.sendCommand(command));
    this.panels = [
      new Toolbar(this),
      new Legend(),
      new VerdictPanel(),
      new ClassifierPanel(),
      new ConditionPanel(),
    ];
    this.element = this.#buildLayout();
    parent.append(this.element);

    setAttributes(this.plane.element, {
      tabindex: 0,
      role: "application",
      "aria-label": `The data points. ${KEYBOARD_HELP}`,
    });
    setAttributes(this.staircase.element, {
      role: "img",
      "aria-label": "Each Lagrange multiplier against its functional margin",
    });
    attachPointerInput(this);
    attachKeyboardInput(this);
    this.staircase.element.addEventListener("pointermove", (event) =>
      this.hover(this.staircase.findRow(event)),
    );
    this.staircase.element.addEventListener("pointerdown", (event) =>
      this.select(this.staircase.findRow(event)),
    );
    this.staircase.element.addEventListener("pointerleave", () => this.hover(null));

    this.resizeObserver = new ResizeObserver(() => {
      this.plane.measureSize();
      this.staircase.measureSize();
      this.requestDraw();
    });
    this.resizeObserver.observe(this.plane.element);
    this.resizeObserver.observe(this.staircase.element);
  }

  #buildLayout() {
    const [toolbar, legend, verdict, classifier, conditions] = this.panels.map((panel) => panel.element);
    this.formulas = Array.from({ length: 3 }, () => createElement("span"));
    this.alert = createElement("p", { class: "ks-alert", role: "alert", hidden: "" });
    this.help = createElement("p", { class: "ks-help" });
    this.staircaseCard = createCard(
      "ks-multipliers",
      "At the optimum, all lie on the grey line",
      this.staircase.element,
    );
    const layout = createElement(
      "div",
      { class: "ks-layout" },
      createElement("p", { class: "ks-problem" }, ...this.formulas),
      this.controls.element,
      this.controls.actions,
      createElement("section", { class: "ks-data" }, toolbar, this.plane.element, legend),
      createElement(
        "div",
        { class: "ks-results" },
        verdict,
        this.staircaseCard,
        conditions,
        classifier,
        this.table.element,
      ),
      createElement(
        "footer",
        {},
        this.help,
        createElement("p", { class: "ks-keyboard-help" }, `Keys on the plot: ${KEYBOARD_HELP}`),
      ),
    );
    return createElement("div", { class: "ks-explorer", "aria-busy": true }, this.alert, layout);
  }

  sendCommand(command) {
    if (this.#isDisconnected) return;
    setAttributes(this.element, { "aria-busy": true });
    if (!this.connection.isBusy) this.#startReplyTimer();
    this.connection.sendCommand(command);
  }

  editPoint(type, row) {
    this.sendCommand({ type, row });
    if (type === "delete") this.select(null);
  }

  receiveFrame(frame) {
    const command = this.connection.acknowledge(frame.acknowledged);
    const previousCount = this.frame?.y.length ?? frame.y.length;
    if (frame.y.length !== previousCount) this.select(command?.type === "add" ? frame.y.length - 1 : null);
    if (command?.type === "reset") this.plane.viewBox = null;
    this.frame = frame;
    clearTimeout(this.#replyTimer);
    setVisible(this.alert, false);
    if (this.connection.isBusy) this.#startReplyTimer();
    this.requestDraw();
  }

  disconnect(reason) {
    this.#isDisconnected = true;
    clearTimeout(this.#replyTimer);
    this.#showAlert(reason);
  }

  dispose() {
    clearTimeout(this.#replyTimer);
    this.resizeObserver.disconnect();
    this.element.remove();
  }

  select(selection) {
    this.selection = selection;
    this.#hoveredRow = null;
    this.#scheduleDraw();
  }

  hover(row) {
    if (row === this.#hoveredRow) return;
    this.#hoveredRow = row;
    this.#scheduleDraw();
  }

  requestDraw() {
    this.#needsFullDraw = true;
    this.#scheduleDraw();
  }

  #scheduleDraw() {
    this.#animationRequest ??= requestAnimationFrame(() => {
      this.#animationRequest = null;
      if (!this.frame || !this.plane.outerWidth) return; // the first resize draws it
      if (this.#needsFullDraw) this.#drawFrame();
      this.#drawHighlights();
    });
  }

  #drawFrame() {
    const { frame } = this;
    this.#needsFullDraw = false;
    this.plane.drawFrame(frame, this.drag);
    setVisible(this.staircaseCard, Boolean(frame.answer));
    if (this.staircase.outerWidth) this.staircase.drawFrame(frame);
    this.controls.drawFrame(frame, this.connection.isBusy);
    for (const panel of this.panels) panel.drawFrame(frame);
    formatProblem(frame).forEach((text, index) => setText(this.formulas[index], text));
    setText(this.help, frame.recording ? RECORDING_HELP : LIVE_HELP);
    this.#drawnFrameCount += frame !== this.#drawnFrame;
    this.#drawnFrame = frame;
    setAttributes(this.element, {
      "aria-busy": this.connection.isBusy,
      "data-frame-count": this.#drawnFrameCount,
    });
  }

  #drawHighlights() {
    const { frame } = this;
    const row = this.#hoveredRow ?? this.selection;
    const marks = {
      activeRow: Number.isInteger(row) && row < frame.y.length ? row : null,
      smoRows: frame.smoRows,
      violatingRows:
        frame.mode === "manual" ? listFailures(frame.answer).flatMap((condition) => condition.rows) : [],
    };
    setAttributes(this.plane.element, { "data-is-boundary-selected": this.selection === "boundary" });
    this.plane.drawHighlights(frame, marks);
    this.staircase.drawHighlights(marks);
    this.table.drawFrame(frame, marks);
  }

  #startReplyTimer() {
    const reason = "Waiting for Python. The explorer shows its last answer.";
    this.#replyTimer = setTimeout(() => this.#showAlert(reason), REPLY_TIMEOUT_MILLISECONDS);
  }

  #showAlert(text) {
    setText(this.alert, text);
    setVisible(this.alert, true);
  }
}
