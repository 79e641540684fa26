// Draws whichever page the data is of.

import { drawHistory, drawProblem } from "./history.js";
import { drawReport } from "./report.js";

const pageData = JSON.parse(document.querySelector(".page-data").textContent);
const drawPage = { report: drawReport, history: drawHistory, problem: drawProblem }[pageData.page];
drawPage(document.getElementById("main"), pageData);
