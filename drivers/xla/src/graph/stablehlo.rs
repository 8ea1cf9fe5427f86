//! StableHLO text, in the generic form, which has changed least between versions.

use super::{Graph, Instruction, Operation, Type, joined};

fn type_of(element: Type, shape: &[usize]) -> String {
    let name = ["i1", "i8", "i16", "i32", "i64", "f32"][element as usize];
    format!("tensor<{}{name}>", joined(shape.iter().map(|size| format!("{size}x")), ""))
}

fn array(name: &str, items: impl IntoIterator<Item = usize>) -> String {
    match joined(items, ", ") {
        items if items.is_empty() => format!("{name} = array<i64>"),
        items => format!("{name} = array<i64: {items}>"),
    }
}

fn column<const N: usize>(name: &str, rows: &[[usize; N]], column: usize) -> String {
    array(name, rows.iter().map(|row| row[column]))
}

fn reducer(name: &str, element: Type) -> String {
    let scalar = type_of(element, &[]);
    format!(
        " ({{ ^bb0(%a: {scalar}, %b: {scalar}): %c = stablehlo.{name} %a, %b : {scalar} stablehlo.return %c : {scalar} }})"
    )
}

/// The name, the region and the attributes.
fn parts(Instruction { operation, element, shape, .. }: &Instruction) -> (&'static str, String, Vec<String>) {
    let (name, attributes) = match operation {
        Operation::Parameter(_) => unreachable!("parameters are in the signature"),
        Operation::Constant(text) => ("constant", vec![format!("value = dense<{text}> : {}", type_of(*element, &[]))]),
        Operation::Plain(name) => (*name, vec![]),
        Operation::Compare(direction) => {
            ("compare", vec![format!("comparison_direction = #stablehlo<comparison_direction {direction}>")])
        }
        Operation::Broadcast(axes) => ("broadcast_in_dim", vec![array("broadcast_dimensions", axes.clone())]),
        Operation::Transpose(order) => ("transpose", vec![array("permutation", order.clone())]),
        Operation::Reverse(axes) => ("reverse", vec![array("dimensions", axes.clone())]),
        Operation::Slice(ranges) => (
            "slice",
            vec![column("start_indices", ranges, 0), column("limit_indices", ranges, 1), column("strides", ranges, 2)],
        ),
        Operation::Pad(margins) => {
            let edges = [column("edge_padding_low", margins, 0), column("edge_padding_high", margins, 1)];
            ("pad", [&edges[..], &[array("interior_padding", margins.iter().map(|_| 0))]].concat())
        }
        Operation::Concatenate(axis) => ("concatenate", vec![format!("dimension = {axis} : i64")]),
        Operation::Iota(axis) => ("iota", vec![format!("iota_dimension = {axis} : i64")]),
        Operation::Dot => {
            let axes = "lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]";
            ("dot_general", vec![format!("dot_dimension_numbers = #stablehlo.dot<{axes}>")])
        }
        Operation::Reduce(name, axis) => {
            return ("reduce", reducer(name, *element), vec![array("dimensions", [*axis])]);
        }
        Operation::ReduceWindow(name, windows) => {
            let attributes = vec![column("window_dimensions", windows, 0), column("window_strides", windows, 1)];
            return ("reduce_window", reducer(name, *element), attributes);
        }
        Operation::Take(axis) => {
            let others = joined((0..shape.len()).filter(|other| other != axis), ", ");
            let axes = format!(
                "offset_dims = [{others}], collapsed_slice_dims = [{axis}], start_index_map = [{axis}], index_vector_dim = 1"
            );
            let sizes = array("slice_sizes", (0..shape.len()).map(|at| if at == *axis { 1 } else { shape[at] }));
            ("gather", vec![format!("dimension_numbers = #stablehlo.gather<{axes}>"), sizes])
        }
    };
    (name, String::new(), attributes)
}

impl Graph {
    pub(crate) fn stablehlo(&self) -> String {
        let instructions = self.0.borrow();
        let typed = |id: usize| type_of(instructions[id].element, &instructions[id].shape);
        let (mut parameters, mut body) = (Vec::new(), String::new());
        for (id, instruction) in instructions.iter().enumerate() {
            if matches!(instruction.operation, Operation::Parameter(_)) {
                parameters.push(format!("%v{id}: {}", typed(id)));
                continue;
            }
            let (name, region, attributes) = parts(instruction);
            let attributes =
                if attributes.is_empty() { String::new() } else { format!(" {{{}}}", attributes.join(", ")) };
            let operands = joined(instruction.operands.iter().map(|id| format!("%v{id}")), ", ");
            let types = joined(instruction.operands.iter().map(|&id| typed(id)), ", ");
            body += &format!(
                "    %v{id} = \"stablehlo.{name}\"({operands}){region}{attributes} : ({types}) -> {}\n",
                typed(id)
            );
        }
        let (last, parameters) = (instructions.len() - 1, parameters.join(", "));
        let result = typed(last);
        format!(
            "module @edgerun {{\n  func.func @main({parameters}) -> {result} {{\n{body}    return %v{last} : {result}\n  }}\n}}\n"
        )
    }
}
