// The panels of text: the problem, the verdict, the classifier and the KKT conditions.

import { computeSquaredNorm } from "./classifier.js";
import { createElement, setAttributes, setText, setVisible } from "./dom.js";
import { formatList, formatNumber, formatRelative } from "./numbers.js";

const KKT_GROUPS = ["stationarity", "primal feasibility", "dual feasibility", "complementary slackness"];
const PROBLEM_FORMULAS = {
  hinge: ["minimise ½‖β‖² + λ Σξᵢ", "subject to yᵢ f(xᵢ) ≥ 1 − ξᵢ, ξᵢ ≥ 0"],
  "hard margin": ["minimise ½‖β‖²", "subject to yᵢ f(xᵢ) ≥ 1"],
  logistic: ["minimise Σ log(1 + exp(−yᵢ f(xᵢ))) + ‖β‖²/(2λ)", ""],
};

export function createCard(className, title, ...children) {
  return createElement(
    "section",
    { class: `ks-card ${className}` },
    createElement("h2", {}, title),
    ...children,
  );
}

export function formatProblem({ loss, kernel }) {
  const gamma = formatNumber(kernel.gamma);
  const definition = {
    linear: "f(x) = β₀ + βᵀx",
    polynomial: `K(x, z) = (${kernel.gamma === 1 ? "" : `${gamma} `}xᵀz + ${formatNumber(kernel.coef0)})^${kernel.degree}`,
    RBF: `K(x, z) = exp(−${gamma} ‖x − z‖²)`,
  }[kernel.name];
  const superscripted = definition.replace(/\^(\d+)/, (_, digits) =>
    [...digits].map((digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit]).join(""),
  );
  return [...PROBLEM_FORMULAS[loss], superscripted];
}

export function listFailures(answer) {
  return answer?.certificate.conditions.filter((condition) => !condition.holds) ?? [];
}

/** [status, headline, detail]. Only a certificate can make the status "optimal". */
function describeVerdict({ answer, infeasibility, message, mode }) {
  if (infeasibility) return ["failed", "Infeasible: no hard margin exists", message];
  if (!answer) return ["undecided", "No solution to show", message];
  const manualNote =
    "Your boundary is checked against the optimal Lagrange multipliers. Solve restores the optimum.";
  const detail = message || (mode === "manual" ? manualNote : "");
  if (answer.certificate.optimal) {
    return [
      "optimal",
      "Optimal",
      detail || "All KKT conditions hold, and the primal and dual objectives agree.",
    ];
  }
  if (mode === "solved") return ["undecided", "Not certified", detail];
  const groups = [...new Set(listFailures(answer).map((condition) => condition.group))];
  const cause = groups.length
    ? `${formatList(groups)} ${groups.length > 1 ? "fail" : "fails"}`
    : "a duality gap remains";
  return ["failed", `Not optimal: ${cause}`, detail];
}

export class VerdictPanel {
  constructor() {
    this.headline = createElement("strong");
    this.detail = createElement("span");
    this.element = createElement("div", { class: "ks-verdict", role: "status" }, this.headline, this.detail);
  }

  drawFrame(frame) {
    const [status, headline, detail] = describeVerdict(frame);
    setAttributes(this.element, { "data-status": status });
    setText(this.headline, headline);
    setText(this.detail, detail);
  }
}

/** A list of named values, of which each frame shows those that apply. */
class ValueList {
  constructor(labels) {
    this.items = Object.entries(labels).map(([name, label]) =>
      createElement("div", { "data-name": name }, createElement("dt", {}, label), createElement("dd")),
    );
    this.element = createElement("dl", { class: "ks-values" }, ...this.items);
  }

  setValues(values) {
    for (const item of this.items) {
      setVisible(item, Boolean(values[item.dataset.name]));
      setText(item.lastChild, values[item.dataset.name] || "");
    }
  }
}

export class ClassifierPanel {
  constructor() {
    this.classifier = new ValueList({ beta: "β", beta0: "β₀", width: "margin width 2/‖β‖" });
    this.bounds = new ValueList({
      upper: "primal (upper bound)",
      lower: "dual (lower bound)",
      gap: "relative gap",
    });
    this.note = createElement("p", { class: "ks-note" });
    this.element = createElement(
      "section",
      { class: "ks-card ks-classifier" },
      this.classifier.element,
      this.bounds.element,
      this.note,
    );
  }

  drawFrame(frame) {
    const { answer, loss } = frame;
    setVisible(this.element, Boolean(answer));
    if (!answer) return;
    const { beta, beta0, certificate, interval } = answer;
    const norm = Math.sqrt(computeSquaredNorm(frame, answer));
    const sides = frame.box.map(([low, high]) => high - low);
    this.classifier.setValues({
      beta: beta
        ? `(${beta.map((value, axis) => formatRelative(value, 1 / sides[axis])).join(", ")})`
        : "Σαᵢyᵢφ(xᵢ)",
      beta0: formatRelative(beta0, 1),
      width: loss !== "logistic" && norm > 1e-9 / Math.max(...sides) && formatNumber(2 / norm),
    });
    this.bounds.setValues({
      upper: formatNumber(certificate.upper, 6),
      lower: formatNumber(certificate.lower, 6),
      gap: formatNumber(certificate.gap, 2),
    });
    let note = "";
    if (certificate.optimal && interval && interval[1] - interval[0] > 1e-6) {
      note = `Any β₀ from ${formatRelative(interval[0], 1)} to ${formatRelative(interval[1], 1)} is optimal.`;
    } else if (loss === "hard margin" && !certificate.optimal) {
      note =
        certificate.upper === null
          ? "No multiple of (β, β₀) is feasible."
          : "The upper bound rescales (β, β₀) so that the least margin is 1.";
    }
    setText(this.note, note);
  }
}

export class ConditionPanel {
  constructor() {
    const createRow = (group) =>
      createElement(
        "li",
        { "data-group": group },
        createElement("strong", {}, group),
        createElement("span", { class: "ks-outcome" }),
        createElement("span", { class: "ks-formulas" }),
      );
    this.rows = KKT_GROUPS.map(createRow);
    this.note = createElement(
      "p",
      { class: "ks-note" },
      "Here s = α/λ, ridge = 1/(2λ), and σ is the logistic function.",
    );
    this.element = createCard(
      "ks-conditions",
      "KKT conditions",
      createElement("ul", {}, ...this.rows),
      this.note,
    );
  }

  drawFrame({ answer, loss }) {
    setVisible(this.element, Boolean(answer));
    setVisible(this.note, loss === "logistic");
    for (const row of this.rows) {
      const conditions =
        answer?.certificate.conditions.filter((condition) => condition.group === row.dataset.group) ?? [];
      setVisible(row, conditions.length > 0);
      const holds = conditions.every((condition) => condition.holds);
      const residual = Math.max(...conditions.map((condition) => condition.residual ?? Infinity));
      const [, outcome, formulas] = row.children;
      setAttributes(row, { "data-holds": holds });
      setText(outcome, `${holds ? "holds" : "fails"} · ${formatNumber(residual, 1 + !holds)}`);
      setAttributes(outcome, { title: "The largest relative residual" });
      while (formulas.children.length > conditions.length) formulas.lastChild.remove();
      while (formulas.children.length < conditions.length) formulas.append(createElement("span"));
      conditions.forEach(({ name, holds, rows }, index) => {
        setAttributes(formulas.children[index], { "data-holds": holds });
        setText(
          formulas.children[index],
          holds || !rows.length ? name : `${name} (worst: ${rows.join(", ")})`,
        );
      });
    }
  }
}
