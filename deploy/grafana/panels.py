"""The kinds of panel and variable that the dashboards share."""

from typing import Any

from grafana_foundation_sdk.builders import (
    common,
    dashboard,
    heatmap,
    prometheus,
    stat,
    table,
    timeseries,
)
from grafana_foundation_sdk.models import common as shared
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = shared.DataSourceRef("prometheus", "${datasource}")
COLORS = {
    **dict.fromkeys(["healthy", "compute", "current"], "green"),
    **dict.fromkeys(["stalled", "failing", "stopped"], "red"),
    **dict.fromkeys(["straggler", "slower", "communication", "behind"], "orange"),
    **dict.fromkeys(["agent_lost", "copies"], "purple"),
    **dict.fromkeys(["starting", "paused", "finishing", "idle", "fetching"], "blue"),
}

# Each of the SDK's panel builders is a class of its own, with the same methods.
Panel = Any
# By legend or column.
Queries = dict[str, str]


def link(title: str, url: str) -> dashboard.DashboardLink:
    return dashboard.DashboardLink(title).url(url).type(model.DashboardLinkType.LINK)


def job_link(name: str) -> dashboard.DashboardLink:
    query = "${__url_time_range}&${datasource:queryparam}&var-job=${" + name + ":percentencode}"
    return link("This job's dashboard", f"/d/steptrace-job?{query}")


def steps_link(name: str = "job") -> dashboard.DashboardLink:
    url = "${pages:raw}/steps?job=${" + name + ":percentencode}&at=${__value.time}"
    return link("The steps of this moment", url).target_blank(True)


def board(uid: str, title: str, meaning: str, panels: list[Panel]) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("steptrace").type(model.DashboardLinkType.DASHBOARDS)
    made = (
        dashboard.Dashboard(f"steptrace / {title}")
        .uid(uid)
        .description(meaning)
        .tags(["steptrace"])
        .refresh("30s")
        .time("now-1h", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["steptrace"]).keep_time(True))
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Prometheus").type("prometheus")
        )
    )
    for panel in panels:
        made.with_panel(panel)
    return made


def variable(name: str, label: str, series: str, of: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(SOURCE)
        .query(f"label_values({series}, {of})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
    )


def pages_variable() -> dashboard.QueryVariable:
    return variable("pages", "Collector", "instance:steptrace_pages:info", "pages")


def _targets(queries: Queries) -> list[prometheus.Dataquery]:
    return [
        prometheus.Dataquery().ref_id(chr(ord("A") + at)).expr(query).legend_format(legend)
        for at, (legend, query) in enumerate(queries.items())
    ]


def _described(panel: Panel, title: str, meaning: str, width: int, height: int) -> Panel:
    return panel.title(title).description(meaning).datasource(SOURCE).span(width).height(height)


def _set(name: str, value: object) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value)]


def number(title: str, meaning: str, unit: str, query: str, alarming: bool = False) -> Panel:
    """An alarming one is red from 1."""
    steps = [model.Threshold(None, "text"), *([model.Threshold(1, "red")] if alarming else [])]
    return (
        _described(stat.Panel(), title, meaning, 4, 4)
        .targets([target.instant() for target in _targets({title: query})])
        .unit(unit)
        .graph_mode(shared.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def graph(title: str, meaning: str, unit: str, queries: Queries, width: int = 12) -> Panel:
    legend = common.VizLegendOptions().show_legend(True).placement(shared.LegendPlacement.BOTTOM)
    tooltip = common.VizTooltipOptions().mode(shared.TooltipDisplayMode.MULTI)
    return (
        _described(timeseries.Panel(), title, meaning, width, 8)
        .targets([target.range() for target in _targets(queries)])
        .unit(unit)
        .axis_soft_min(0)
        .legend(legend.display_mode(shared.LegendDisplayMode.LIST))
        .tooltip(tooltip.sort(shared.SortOrder.DESCENDING))
    )


def stack(title: str, meaning: str, unit: str, queries: Queries, width: int = 12) -> Panel:
    panel = graph(title, meaning, unit, queries, width).fill_opacity(60).line_width(0)
    for name, color in COLORS.items():
        panel.override_by_name(name, _set("color", {"mode": "fixed", "fixedColor": color}))
    return panel.stacking(common.StackingConfig().mode(shared.StackingMode.NORMAL))


def heat_map(title: str, meaning: str, query: str, most: float, low_is_bad: bool = False) -> Panel:
    colors = heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("Oranges").steps(32)
    return (
        _described(heatmap.Panel(), title, meaning, 12, 12)
        .targets([target.range() for target in _targets({"{{row}}": query})])
        .max_data_points(120)
        .calculate(False)
        .color(colors.min(0).max(most).reverse(low_is_bad))
        .filter_values(heatmap.FilterValueRange())
        .rows_frame(heatmap.RowsHeatmapOptions().layout(shared.HeatmapCellLayout.UNKNOWN))
        .cell_values(heatmap.CellValues().unit("percentunit"))
        .y_axis(heatmap.YAxisConfig().axis_label("rank").reverse(True))
    )


def listing(
    title: str,
    meaning: str,
    columns: dict[str, tuple[str, str]],
    width: int = 12,
    rising: bool = False,
) -> Panel:
    """Each column is a unit and a query, joined on their labels. The first sorts the rows."""
    targets = _targets({name: query for name, (_, query) in columns.items()})
    values = (
        ["Value"] if len(columns) == 1 else [f"Value #{each.build().ref_id}" for each in targets]
    )
    names = {"training_job": "Job"} | dict(zip(values, columns, strict=True))
    panel = (
        _described(table.Panel(), title, meaning, width, 9)
        .targets([target.instant().format(PromQueryFormat.TABLE) for target in targets])
        .with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(
            model.DataTransformerConfig(
                "organize", options={"excludeByName": {"Time": True}, "renameByName": names}
            )
        )
        .sort_by(
            [common.TableSortByFieldState().display_name(next(iter(columns))).desc(not rising)]
        )
        .override_by_name("Job", _set("links", [job_link("__value.text").build()]))
    )
    for name, (unit, _) in columns.items():
        panel.override_by_name(name, _set("unit", unit))
    return panel
