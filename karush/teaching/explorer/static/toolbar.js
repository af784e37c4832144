// The tools above the plot of the data, and the legend below it.

import { describeCircle, describeMarker, describePolygon } from "./chart.js";
import {
  createButton,
  createChoiceGroup,
  createElement,
  createSvgElement,
  setText,
  setVisible,
} from "./dom.js";

const ZOOM_STEP = 1.4;

export class Toolbar {
  constructor(view) {
    const choices = {
      "add-negative": "Add −1",
      "add-positive": "Add +1",
      relabel: "Relabel",
      delete: "Delete",
    };
    this.tools = createChoiceGroup("What a click does", choices, (tool) => {
      view.tool = tool;
      this.tools.select(tool);
    });
    this.tools.select(view.tool);
    const createZoomButton = (text, label, changeView) => {
      const onClick = () => {
        changeView();
        view.requestDraw();
      };
      return createButton(text, onClick, { "aria-label": label, title: label });
    };
    const zoomButtons = createElement(
      "div",
      { class: "ks-choices ks-zoom" },
      createZoomButton("−", "Zoom out", () => view.plane.zoomView(1 / ZOOM_STEP)),
      createZoomButton("+", "Zoom in", () => view.plane.zoomView(ZOOM_STEP, view.frame.X[view.selection])),
      createZoomButton("Fit", "Fit all points", () => (view.plane.viewBox = null)),
    );
    this.element = createElement("div", { class: "ks-toolbar" }, this.tools.element, zoomButtons);
  }

  drawFrame(frame) {
    setVisible(this.tools.element, !frame.recording);
  }
}

export class Legend {
  constructor() {
    const centre = [12, 9];
    const line = "M0 9h24";
    const symbols = {
      negative: ["marker ks-negative", describeMarker(-1, centre, 6)],
      positive: ["marker ks-positive", describeMarker(1, [12, 11], 6)],
      hollow: ["marker ks-hollow ks-neutral", describeCircle(centre, 5)],
      boundary: ["boundary", line],
      margin: ["margin", line],
      slack: ["slack", line],
      star: [
        "star",
        describePolygon(
          centre,
          Array.from({ length: 10 }, (_, index) => (index % 2 ? 3.5 : 9)),
        ),
      ],
    };
    this.entries = Object.entries(symbols).map(([name, [className, d]]) => {
      const icon = createSvgElement(
        "svg",
        { viewBox: "0 0 24 18" },
        createSvgElement("path", { class: `ks-${className}`, d }),
      );
      return { name, element: createElement("li", {}, icon, createElement("span")) };
    });
    this.element = createElement("ul", { class: "ks-legend" }, ...this.entries.map((entry) => entry.element));
  }

  drawFrame({ answer, classNames, infeasibility, loss }) {
    const texts = {
      negative: classNames[0],
      positive: classNames[1],
      hollow: infeasibility ? "weight 0" : answer && loss !== "logistic" && "α = 0",
      boundary: answer && "f = 0",
      margin: answer && loss !== "logistic" && "f = ±1",
      slack: answer && loss === "hinge" && "slack ξ",
      star: infeasibility?.point && "a point in both convex hulls",
    };
    for (const { name, element } of this.entries) {
      setVisible(element, Boolean(texts[name]));
      setText(element.lastChild, texts[name] || "");
    }
  }
}
