import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { Router } from "wouter";
import { queryClient } from "./api/queries";
import { App } from "./shell/app";
import { useHashPath } from "./shell/location";
import "react-diff-view/style/index.css";
import "uplot/dist/uPlot.min.css";
import "./styles/theme.css";
import "./styles/controls.css";
import "./styles/layout.css";
import "./styles/conversation.css";
import "./styles/code.css";
import "./styles/pages.css";

createRoot(document.getElementById("root") as HTMLElement).render(
  <QueryClientProvider client={queryClient}>
    <Router hook={useHashPath} hrefs={(path) => `#${path}`}>
      <App />
    </Router>
  </QueryClientProvider>,
);
