//! Slices that the memory plan makes, with no copy.

use edgerun_model::Builtin;

use super::Fit;
use crate::graph::{Code, Graph, Node, NodeId, Storage};
use crate::ops::operations::StridedCopy;

/// A slice that is one stretch of its input is read right there. The input then lives as long as the slice does.
pub(super) fn slice_in_place(graph: &mut Graph, id: NodeId, node: &Node) -> Fit {
    let StridedCopy { input, output, walk, width } = node.get()?;
    let is_slice = matches!(
        graph.builtin(node),
        Builtin::SLICE | Builtin::STRIDED_SLICE | Builtin::SPLIT | Builtin::SPLIT_V | Builtin::UNPACK
    );
    let is_one_stretch = walk.row_length() == walk.count() && walk.row_strides() == [1, 1];
    // Only in the main graph is every activation written just once: a loop overwrites what it carries.
    let is_in_main = node.origin.step.subgraph == graph.model.main();
    (is_slice && is_one_stretch && is_in_main && graph.has_ample_room()).then_some(())?;
    // An output must stay as it is while the caller writes the next input.
    (!graph.is_subgraph_output(&node.origin, output)).then_some(())?;

    let whole = graph.values.owner(input.number()?);
    let part = output.number()?;
    #[cfg(full_host)]
    if [input, graph.values.operand(whole), output].into_iter().any(|value| graph.kept().ragged.is_ragged(value)) {
        return None;
    }
    let storages = [whole, part].map(|number| graph.values[number].storage());
    let [Storage::Activation { .. }, Storage::Activation { is_movable: true }] = storages else { return None };

    graph.values[whole].set_storage(Storage::Activation { is_movable: false });
    graph.values[part].set_storage(Storage::Part { whole });
    graph.values[part].offset = walk.start[0] * width;
    graph.values.keep_until(part, graph.values[part].last);
    let mut removed = *node;
    removed.code = Code::Removed;
    graph.nodes.set(id, &removed);
    Some(Ok(()))
}
