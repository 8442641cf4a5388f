// Hands clicks on the pages' own HTML to the server, so that a link needs no reload.
export default function ({ data, setTriggerValue }) {
    document.onclick = (event) => {
        const part = event.target.closest?.("[data-go], [data-act], [data-copy]");
        if (!part || event.ctrlKey || event.metaKey || event.shiftKey) return;
        event.preventDefault();
        if ("go" in part.dataset) setTriggerValue("go", part.getAttribute("href"));
        else if (part.dataset.act) setTriggerValue("act", part.dataset.act);
        else copy(part);
    };
    document.onkeydown = (event) => {
        if (event.key === "Enter" && event.target.matches("span[data-act]")) event.target.click();
    };
    // A plot that selects by dragging reports no click to Streamlit. Its points carry addresses.
    document.onpointerover = (event) => {
        const plot = event.target.closest?.(".js-plotly-plot");
        if (!plot) return;
        if (plot.follow) plot.removeListener("plotly_click", plot.follow);
        plot.follow = ({ points }) => setTriggerValue("go", points[0].customdata[1]);
        plot.on("plotly_click", plot.follow);
    };
    if (window.tokenloomPlace !== data) {
        window.tokenloomPlace = data;
        document.querySelector('[data-testid="stMain"]')?.scrollTo(0, 0);
    }
}

async function copy(part) {
    await navigator.clipboard.writeText(new URL(part.dataset.copy, location.href).href);
    part.textContent = "Copied";
    setTimeout(() => (part.textContent = "Copy link"), 1500);
}
