// Typeset only what the Markdown marked as maths, so a dollar sign elsewhere stays one.
window.MathJax = {
  options: { ignoreHtmlClass: ".*", processHtmlClass: "arithmatex" },
};
