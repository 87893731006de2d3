/**
 * The dashboard. `api` polls the server, and `parts` holds what several views share. Each other folder is a view.
 *
 * All text goes into the page as text nodes. The server's Content-Security-Policy refuses anything else.
 */

import { render } from "preact";
import { Shell } from "./Shell";
import "uplot/dist/uPlot.min.css";
import "./styles/theme.css";
import "./styles/page.css";
import "./styles/controls.css";
import "./styles/figures.css";

const root = document.getElementById("app");
if (root) render(<Shell />, root);
