//! HLO text, which is all that the `xla` crate reads.

use std::collections::BTreeSet;

use super::{Graph, Instruction, Operation, Type, joined};

fn name_of(element: Type) -> &'static str {
    ["pred", "s8", "s16", "s32", "s64", "f32"][element as usize]
}

/// The name, and the attributes.
fn parts(Instruction { operation, element, shape, .. }: &Instruction) -> (&'static str, String) {
    let dimensions = |axes: &[usize]| format!("dimensions={{{}}}", joined(axes, ","));
    let reducer = |name| format!("to_apply={name}_{}", name_of(*element));
    match operation {
        Operation::Parameter(_) => ("parameter", String::new()),
        Operation::Constant(_) => ("constant", String::new()),
        Operation::Plain(name) => (name, String::new()),
        Operation::Compare(direction) => ("compare", format!("direction={direction}")),
        Operation::Broadcast(axes) => ("broadcast", dimensions(axes)),
        Operation::Transpose(order) => ("transpose", dimensions(order)),
        Operation::Reverse(axes) => ("reverse", dimensions(axes)),
        Operation::Slice(ranges) => (
            "slice",
            format!("slice={{{}}}", joined(ranges.iter().map(|range| format!("[{}]", joined(range, ":"))), ",")),
        ),
        Operation::Pad(margins) => {
            ("pad", format!("padding={}", joined(margins.iter().map(|pair| joined(pair, "_")), "x")))
        }
        Operation::Concatenate(axis) => ("concatenate", dimensions(&[*axis])),
        Operation::Iota(axis) => ("iota", format!("iota_dimension={axis}")),
        Operation::Dot => ("dot", "lhs_contracting_dims={1}, rhs_contracting_dims={0}".into()),
        Operation::Reduce(name, axis) => ("reduce", format!("{}, {}", dimensions(&[*axis]), reducer(name))),
        Operation::ReduceWindow(name, windows) => {
            let [sizes, steps] = [0, 1].map(|column| joined(windows.iter().map(|window| window[column]), "x"));
            ("reduce-window", format!("window={{size={sizes} stride={steps}}}, {}", reducer(name)))
        }
        Operation::Take(axis) => {
            let others = joined((0..shape.len()).filter(|other| other != axis), ",");
            let sizes = joined((0..shape.len()).map(|at| if at == *axis { 1 } else { shape[at] }), ",");
            let taken = format!("collapsed_slice_dims={{{axis}}}, start_index_map={{{axis}}}, index_vector_dim=1");
            ("gather", format!("offset_dims={{{others}}}, {taken}, slice_sizes={{{sizes}}}"))
        }
    }
}

impl Graph {
    pub(crate) fn hlo(&self) -> String {
        let (instructions, mut reducers, mut body) = (self.0.borrow(), BTreeSet::new(), String::new());
        for (id, instruction) in instructions.iter().enumerate() {
            let (element, (name, attributes)) = (name_of(instruction.element), parts(instruction));
            let operands = match &instruction.operation {
                Operation::Parameter(number) => number.to_string(),
                Operation::Constant(text) => text.clone(),
                _ => joined(instruction.operands.iter().map(|id| format!("v{id}")), ", "),
            };
            if let Operation::Reduce(name, _) | Operation::ReduceWindow(name, _) = instruction.operation {
                let scalars = format!("  a = {element}[] parameter(0)\n  b = {element}[] parameter(1)");
                reducers.insert(format!("{name}_{element} {{\n{scalars}\n  ROOT c = {element}[] {name}(a, b)\n}}\n\n"));
            }
            let (root, comma) = (
                if id + 1 == instructions.len() { "ROOT " } else { "" },
                if attributes.is_empty() { "" } else { ", " },
            );
            let (shape, name) = (joined(&instruction.shape, ","), name.replace('_', "-"));
            body += &format!("  {root}v{id} = {element}[{shape}] {name}({operands}){comma}{attributes}\n");
        }
        format!("HloModule edgerun\n\n{}ENTRY main {{\n{body}}}\n", joined(reducers, ""))
    }
}
