"use strict";

// Browsers never break a line of MathML. So a formula that is too wide for its frame is taken
// apart, from the outside in, into pieces that fit and between which a line can break.
function wrapFormula(frame) {
  frame.whole ??= frame.firstElementChild;
  frame.replaceChildren(frame.whole);
  if (frame.scrollWidth <= frame.clientWidth) return;

  const room = 0.8 * frame.clientWidth;
  const span = (kind, parts) => {
    const element = Object.assign(document.createElement("span"), { className: kind });
    element.append(...parts);
    return element;
  };
  const intact = (nodes) => {
    const math = frame.whole.cloneNode(false);
    math.removeAttribute("display");
    math.setAttribute("displaystyle", "true");
    math.append(...nodes.map((node) => node.cloneNode(true)));
    return math;
  };

  const fits = (nodes) => {
    if (nodes[0].localName === "mtd") return false; // a cell is laid out only within its table
    frame.replaceChildren(span("wrapped", [intact(nodes)]));
    return frame.querySelector("math").getBoundingClientRect().width <= room && frame.scrollWidth <= frame.clientWidth;
  };

  // A line breaks after the sign of a sum if it can, and else between factors.
  function row(parent) {
    const terms = [[]];
    for (const node of parent.children) {
      terms.at(-1).push(node);
      if (node.localName === "mo" && /[+−=]/.test(node.textContent) && terms.at(-1).length > 1) terms.push([]);
    }
    return terms.filter((term) => term.length).flatMap((term) => (fits(term) ? intact(term) : term.flatMap(apart)));
  }

  function apart(node) {
    if (fits([node])) return [intact([node])];
    const [first, second] = node.children;
    const lines = (parts) => parts.map((part) => span("line", row(part)));
    switch (node.localName) {
      case "mfrac":
        return [span("block fraction", lines([first, second]))];
      case "mtable":
        return [span("block", lines([...node.children]))];
      case "mtd":
        return [...row(node), "\u2003"];
      case "msqrt":
        return ["√(", ...row(node), ")"];
      case "mroot":
        return ["∛(", ...apart(first), ")"];
      case "msup":
        return [...apart(first), "^(", ...apart(second), ")"];
      default:
        return first ? row(node) : [node.textContent];
    }
  }

  frame.replaceChildren(span("wrapped", row(frame.whole)));
}
