"""The layout that every method is given, with the parts of it that are learnt from the rows."""

from dataclasses import replace

from bayesnoise._util.threads import one_blas_thread
from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.layout.building import build_layout
from bayesnoise.design.layout.detail import hosts
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.terms.builder import Training

from .detail.choice import learn_detail
from .inducing_points import with_final_points
from .pooling import pooled
from .processes import learn_processes


def lay_out(spec: Spec, training: Training) -> Layout:
    """The layout that is fitted. It drops any columns that were read only for a search to choose from."""
    used = spec.kinds
    columns = {name: column for name, column in training.columns.items() if name in used}
    gaps = {name: training.table.gaps[name] for name in spec.filled}
    table = replace(training.table, values={name: training.table.values[name] for name in columns}, gaps=gaps)
    with one_blas_thread():
        layout = pooled(build_layout(spec, replace(training, columns=columns, table=table)))
        layout, start = learn_processes(layout) if layout.has_process else (layout, None)
        if detailed := learn_detail(layout, hosts(layout)):
            layout, start = detailed, None
        return with_final_points(layout, start)
