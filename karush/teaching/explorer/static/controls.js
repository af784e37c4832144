// The controls that choose the problem and step through SMO.

import { createId } from "./connection.js";
import {
  createButton,
  createChoiceGroup,
  createElement,
  createSvgElement,
  setAttributes,
  setText,
  setVisible,
} from "./dom.js";
import { formatNumber } from "./numbers.js";

class Slider {
  /** A slider is logarithmic unless it is for an integer. */
  constructor(name, label, sendCommand, { isInteger = false } = {}) {
    this.toPosition = isInteger ? Number : Math.log10;
    this.input = createElement("input", { type: "range", step: isInteger ? 1 : "any", "aria-label": label });
    this.ticks = createSvgElement("path");
    const tickArea = createSvgElement(
      "svg",
      { viewBox: "0 0 1000 1", preserveAspectRatio: "none" },
      this.ticks,
    );
    this.output = createElement("span", { class: "ks-value" });
    const track = createElement("span", { class: "ks-track" }, this.input, tickArea);
    this.element = createElement(
      "label",
      { class: `ks-slider ks-${name}` },
      createElement("span", {}, `${label} =`),
      this.output,
      track,
    );

    let gesture = createId();
    const sendValue = () => {
      const position = this.input.valueAsNumber;
      sendCommand({ type: "set", gesture, name, value: isInteger ? position : 10 ** position });
    };
    this.input.addEventListener("input", sendValue);
    this.input.addEventListener("change", () => (gesture = createId()));
  }

  /** While commands are pending, the thumb is ahead of the frame and stays where the user has put it. */
  update(value, range, isBusy, tickValues = []) {
    const [min, max] = range.map(this.toPosition);
    setAttributes(this.input, { min, max, "aria-valuetext": formatNumber(value) });
    if (!isBusy) this.input.value = this.toPosition(value);
    setText(this.output, formatNumber(value));
    const getOffset = (tick) => Math.round((1000 * (this.toPosition(tick) - min)) / (max - min));
    setAttributes(this.ticks, {
      d: [...new Set(tickValues.map(getOffset))].map((offset) => `M${offset} 0v1`).join(""),
    });
  }
}

export class Controls {
  constructor(sendCommand) {
    const createSetter = (name) => (value) => sendCommand({ type: "set", name, value });
    const createCommandButton = (text, command, attributes) =>
      createButton(text, () => sendCommand(command), attributes);
    this.loss = createChoiceGroup(
      "Loss",
      { hinge: "Soft margin", "hard margin": "Hard margin", logistic: "Logistic" },
      createSetter("loss"),
    );
    this.kernel = createChoiceGroup(
      "Kernel",
      { linear: "Linear", polynomial: "Polynomial", RBF: "RBF" },
      createSetter("kernel"),
    );
    this.lam = new Slider("lam", "λ", sendCommand);
    this.gamma = new Slider("gamma", "γ", sendCommand);
    this.degree = new Slider("degree", "degree", sendCommand, { isInteger: true });
    this.breakpointButtons = createElement(
      "div",
      { class: "ks-choices" },
      createCommandButton(
        "‹",
        { type: "breakpoint", direction: -1 },
        { "aria-label": "Previous breakpoint", title: "Previous breakpoint" },
      ),
      createCommandButton(
        "›",
        { type: "breakpoint", direction: 1 },
        { "aria-label": "Next breakpoint", title: "Next breakpoint" },
      ),
    );
    const sliders = [this.lam.element, this.breakpointButtons, this.gamma.element, this.degree.element];
    this.element = createElement(
      "div",
      { class: "ks-controls" },
      this.loss.element,
      this.kernel.element,
      createElement("div", { class: "ks-sliders" }, ...sliders),
    );

    this.smoButtons = [
      createCommandButton("SMO step", { type: "smo", count: 1 }),
      createCommandButton("10 steps", { type: "smo", count: 10 }),
    ];
    this.solve = createCommandButton("Solve", { type: "solve" }, { class: "ks-primary" });
    this.undo = createCommandButton("Undo", { type: "undo" });
    this.actions = createElement(
      "div",
      { class: "ks-actions" },
      createElement("div", { class: "ks-choices" }, ...this.smoButtons, this.solve),
      createElement(
        "div",
        { class: "ks-choices" },
        this.undo,
        createCommandButton("Reset", { type: "reset" }),
      ),
    );
  }

  drawFrame(frame, isBusy) {
    const { kernel, loss, ranges, recording } = frame;
    const hasLam = loss !== "hard margin";
    this.loss.select(loss);
    this.kernel.select(kernel.name);
    setVisible(this.lam.element, hasLam);
    setVisible(this.breakpointButtons, hasLam && Boolean(recording));
    setVisible(this.gamma.element, kernel.name === "RBF" && !recording);
    setVisible(this.degree.element, kernel.name === "polynomial" && !recording);
    this.lam.update(frame.lam, ranges.lam, isBusy, recording?.breakpoints);
    if (kernel.name === "RBF") this.gamma.update(kernel.gamma, ranges.gamma, isBusy);
    if (kernel.name === "polynomial") this.degree.update(kernel.degree, ranges.degree, isBusy);
    if (recording) {
      this.loss.buttons.get("logistic").disabled = true;
      this.kernel.buttons.forEach(
        (button, name) => (button.disabled = !recording.kernelNames.includes(name)),
      );
    }
    for (const button of this.smoButtons) button.disabled = loss === "logistic" || !frame.answer;
    setAttributes(this.solve, { "data-is-suggested": frame.mode !== "solved" });
    this.undo.disabled = !frame.canUndo;
  }
}
