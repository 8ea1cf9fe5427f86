//! Writes `.tflite` files. It checks nothing, so that tests can make bad ones too.

use edgerun_model::{Builtin, OpCode, TensorType};
use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset};

/// The value of a field in a table.
#[derive(Clone)]
#[allow(missing_docs, reason = "each is the schema type of that name")]
pub enum Field {
    Byte(u8),
    Short(u16),
    Int(i32),
    Long(i64),
    Float(f32),
    Text(String),
    Bytes(Vec<u8>),
    Blobs(Vec<Vec<u8>>),
    Ints(Vec<i32>),
    Longs(Vec<i64>),
    Floats(Vec<f32>),
    Table(Table),
    Tables(Vec<Table>),
}

/// Fields, each with its number.
type Table = Vec<(u16, Field)>;

/// A model under construction. Tensors and operators go into the subgraph that is open, at first the main one.
pub struct ModelBuilder {
    codes: Vec<Table>,
    buffers: Vec<Table>,
    subgraphs: Vec<Table>,
    signatures: Vec<Table>,
    metadata: Vec<Table>,
    tensors: Vec<Table>,
    operators: Vec<Table>,
}

impl Default for ModelBuilder {
    fn default() -> Self {
        Self {
            codes: vec![],
            buffers: vec![vec![]],
            subgraphs: vec![],
            signatures: vec![],
            metadata: vec![],
            tensors: vec![],
            operators: vec![],
        }
    }
}

impl ModelBuilder {
    /// Adds a tensor without data, and returns its index.
    pub fn tensor(&mut self, element: TensorType, shape: &[i32]) -> i32 {
        self.tensors.push(vec![(0, Field::Ints(shape.to_vec())), (1, Field::Byte(element as u8))]);
        self.tensors.len() as i32 - 1
    }

    /// Adds a named buffer to the model's metadata.
    pub fn metadata(&mut self, name: &str, content: &[u8]) {
        self.metadata.push(vec![(0, Field::Text(name.into())), (1, Field::Int(self.buffers.len() as i32))]);
        self.buffers.push(vec![(0, Field::Bytes(content.into()))]);
    }

    /// Adds a constant.
    pub fn constant<T: bytemuck::Pod>(&mut self, element: TensorType, shape: &[i32], values: &[T]) -> i32 {
        let index = self.tensor(element, shape);
        self.tensors[index as usize].push((2, Field::Int(self.buffers.len() as i32)));
        self.buffers.push(vec![(0, Field::Bytes(bytemuck::cast_slice(values).to_vec()))]);
        index
    }

    /// Adds a list of int32 values.
    pub fn ints(&mut self, values: &[i32]) -> i32 {
        self.constant(TensorType::Int32, &[values.len() as i32], values)
    }

    /// Gives `tensor` one scale and zero point.
    pub fn quantize(&mut self, tensor: i32, scale: f32, zero_point: i64) {
        self.tensors[tensor as usize]
            .push((4, Field::Table(vec![(2, Field::Floats(vec![scale])), (3, Field::Longs(vec![zero_point]))])));
    }

    /// Gives `tensor` another of the schema's fields.
    pub fn set(&mut self, tensor: i32, number: u16, field: Field) {
        self.tensors[tensor as usize].push((number, field));
    }

    /// Adds a builtin operator with one new output, and returns that. Its declared shape is a scalar's.
    pub fn apply(&mut self, builtin: Builtin, inputs: &[i32], element: TensorType) -> i32 {
        let output = self.tensor(element, &[]);
        self.operator(builtin, inputs, &[output]);
        output
    }

    /// Makes the open subgraph an entry point.
    pub fn signature(&mut self, name: &str) {
        self.signatures.push(vec![(2, Field::Text(name.into())), (4, Field::Int(self.subgraphs.len() as i32))]);
    }

    /// Names the inputs and the outputs of the last signature.
    pub fn name_tensors(&mut self, inputs: &[(&str, i32)], outputs: &[(&str, i32)]) {
        let entry = |&(name, tensor): &(&str, i32)| vec![(0, Field::Text(name.into())), (1, Field::Int(tensor))];
        let lists =
            [(0, inputs), (1, outputs)].map(|(field, names)| (field, Field::Tables(names.iter().map(entry).collect())));
        self.signatures.last_mut().expect("a signature has been added").extend(lists);
    }

    /// Adds a builtin operator.
    pub fn operator(&mut self, builtin: Builtin, inputs: &[i32], outputs: &[i32]) -> &mut Self {
        self.any_operator(OpCode::Builtin(builtin), inputs, outputs)
    }

    /// Adds a custom operator.
    pub fn custom(&mut self, name: &str, options: &[u8], inputs: &[i32], outputs: &[i32]) {
        self.any_operator(OpCode::Custom(name), inputs, outputs).extend_operator([(5, Field::Bytes(options.to_vec()))]);
    }

    fn any_operator(&mut self, code: OpCode, inputs: &[i32], outputs: &[i32]) -> &mut Self {
        self.operators.push(vec![
            (0, Field::Int(self.codes.len() as i32)),
            (1, Field::Ints(inputs.to_vec())),
            (2, Field::Ints(outputs.to_vec())),
        ]);
        self.codes.push(match code {
            OpCode::Builtin(builtin) => vec![(3, Field::Int(builtin.0))],
            OpCode::Custom(name) => vec![(3, Field::Int(Builtin::CUSTOM.0)), (1, Field::Text(name.into()))],
        });
        self
    }

    /// Gives the last operator the options that the schema numbers `tag`.
    pub fn options(&mut self, tag: u8, fields: &[(u16, Field)]) {
        self.extend_operator([(3, Field::Byte(tag)), (4, Field::Table(fields.to_vec()))]);
    }

    fn extend_operator(&mut self, fields: impl IntoIterator<Item = (u16, Field)>) {
        self.operators.last_mut().expect("an operator has been added").extend(fields);
    }

    /// Closes the open subgraph, and opens the next.
    pub fn end_subgraph(&mut self, inputs: &[i32], outputs: &[i32]) {
        let [tensors, operators] =
            [&mut self.tensors, &mut self.operators].map(|tables| Field::Tables(std::mem::take(tables)));
        self.subgraphs.push(vec![
            (0, tensors),
            (1, Field::Ints(inputs.to_vec())),
            (2, Field::Ints(outputs.to_vec())),
            (3, operators),
        ]);
    }

    /// Closes the open subgraph, and returns the file.
    pub fn finish(mut self, inputs: &[i32], outputs: &[i32]) -> Vec<u8> {
        self.end_subgraph(inputs, outputs);
        let root = [
            (0, Field::Int(3)),
            (1, Field::Tables(self.codes)),
            (2, Field::Tables(self.subgraphs)),
            (4, Field::Tables(self.buffers)),
            (7, Field::Tables(self.signatures)),
        ];
        let metadata = (!self.metadata.is_empty()).then_some((6, Field::Tables(self.metadata)));
        flatbuffer(&Vec::from_iter(root.into_iter().chain(metadata)), Some("TFL3"))
    }
}

/// A whole flatbuffer with the fields `root`.
pub fn flatbuffer(root: &[(u16, Field)], identifier: Option<&str>) -> Vec<u8> {
    let mut file = FlatBufferBuilder::new();
    let root = write_table(&mut file, root);
    file.finish(root, identifier);
    file.finished_data().to_vec()
}

fn write_table(file: &mut FlatBufferBuilder, table: &[(u16, Field)]) -> WIPOffset<UnionWIPOffset> {
    let children: Vec<_> = table.iter().map(|(_, field)| write_child(file, field)).collect();
    let start = file.start_table();
    for ((number, field), child) in table.iter().zip(children) {
        let slot = 4 + 2 * number;
        match (field, child) {
            (&Field::Byte(value), _) => file.push_slot_always(slot, value),
            (&Field::Short(value), _) => file.push_slot_always(slot, value),
            (&Field::Int(value), _) => file.push_slot_always(slot, value),
            (&Field::Long(value), _) => file.push_slot_always(slot, value),
            (&Field::Float(value), _) => file.push_slot_always(slot, value),
            (_, child) => file.push_slot_always(slot, child.expect("every other field lies apart from its table")),
        }
    }
    file.end_table(start).as_union_value()
}

fn write_child(file: &mut FlatBufferBuilder, field: &Field) -> Option<WIPOffset<UnionWIPOffset>> {
    Some(match field {
        Field::Byte(_) | Field::Short(_) | Field::Int(_) | Field::Long(_) | Field::Float(_) => return None,
        Field::Text(text) => file.create_string(text).as_union_value(),
        Field::Bytes(values) => file.create_vector(values).as_union_value(),
        Field::Blobs(blobs) => {
            let blobs: Vec<_> = blobs.iter().map(|blob| file.create_vector(blob)).collect();
            file.create_vector(&blobs).as_union_value()
        }
        Field::Ints(values) => file.create_vector(values).as_union_value(),
        Field::Longs(values) => file.create_vector(values).as_union_value(),
        Field::Floats(values) => file.create_vector(values).as_union_value(),
        Field::Table(table) => write_table(file, table),
        Field::Tables(tables) => {
            let tables: Vec<_> = tables.iter().map(|table| write_table(file, table)).collect();
            file.create_vector(&tables).as_union_value()
        }
    })
}
