"""Files that a model reads: its assets, and those that it names by a path of the machine that made it."""

import os
from collections.abc import Iterator

from dynops import _text
from dynops._models import graphs
from dynops._models.faults import NEVER, RUN, Fault, Finding, of_model
from dynops._models.scene import Scene
from dynops._schema import records


def find(scene: Scene) -> Iterator[Finding]:
    readers = [(b, n) for b, n in scene.nodes(lambda known: known.reads_files) if (b.name, n.name) in scene.reach]
    assets = graphs.assets(scene.meta_graph) if scene.is_saved_model else []
    for asset in assets:
        if not os.path.exists(scene.file.path.parent / "assets" / asset.filename):
            detail = f"The file {_text.brief(asset.filename)} is not among its assets. Copy the whole folder."
            yield of_model("missing asset", detail, "assets", scene.loaders if readers else ())

    fed = {graphs.source(asset.tensor_info.name) for asset in assets}
    for body, node in readers:
        known = records.of(node.op).models
        # Where no outputs are named, other files may be those of training.
        if known.path is None or len(node.input) <= known.path or not (scene.has_signatures or known.fills_table):
            continue
        where, constant = scene.walker.origin(body, node.input[known.path])
        if constant is None or (where.function is None and constant.name in fed):
            continue
        for path in graphs.strings(constant):
            is_there = "://" in path or os.path.exists(path)  # another file system is not asked
            advice = "A copy of the model needs it too" if is_there else "It is not on this machine: put it there"
            detail = (
                f"It reads {_text.clip(path, 200)!r}, which is no part of the model. {advice}, "
                "or export the model again with the file as an asset."
            )
            yield scene.at(Fault(node.op, "outside file", detail, NEVER if is_there else RUN), body, node)
