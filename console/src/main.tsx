import { render } from "preact";
import { App } from "./app";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/layout.css";
import "./styles/list.css";
import "./styles/session.css";
import "./styles/text.css";

render(<App />, document.getElementById("app") as HTMLElement);
