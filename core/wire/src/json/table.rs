//! Where the values of a document stand, in reading order.
//!
//! A node takes 24 bytes, and a value as few as two. So only the first nodes are kept as they are,
//! which is all of them in an ordinary message. Later ones are packed a block at a time, into about
//! as many bytes as their text has, and each can still be read in constant time.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Type {
    Object,
    Array,
    Key,
    String,
    Number,
    /// `true`, `false` or `null`.
    Word,
}

/// How many nodes stay unpacked.
pub(super) const PLAIN_NODES: usize = 1 << 17;
const BLOCK: usize = 64;
const COLUMNS: usize = 8;
const TYPES: [Type; 6] =
    [Type::Object, Type::Array, Type::Key, Type::String, Type::Number, Type::Word];

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub start: u32,
    /// Zero while a container is open.
    pub end: u32,
    pub parent: u32,
    /// The position among the parent's members or elements.
    pub ordinal: u32,
    /// For a container, the node after its last descendant. For a string, its place in
    /// `decoded_ends`, or zero if it holds no escape.
    pub link: u32,
    pub kind: Type,
}

/// A node on its way into or out of a call that is not inlined. Passing the node itself would put
/// every one through memory, where reading what was just written in pieces stalls the processor.
type Fields = ([u32; 5], Type);

impl Node {
    #[inline(always)]
    fn fields(self) -> Fields {
        ([self.start, self.end, self.parent, self.ordinal, self.link], self.kind)
    }

    #[inline(always)]
    fn of(([start, end, parent, ordinal, link], kind): Fields) -> Self {
        Self { start, end, parent, ordinal, link, kind }
    }
}

#[derive(Clone)]
pub(super) struct Table {
    plain: Vec<Node>,
    most_plain: usize,
    rest: Option<Box<Packed>>,
}

#[derive(Clone, Default)]
struct Packed {
    /// The indexes of its first node, and of the one after its last.
    first: u32,
    end: u32,
    blocks: Vec<Block>,
    bits: Vec<u64>,
    /// For each block's nodes whose parent is outside it: that parent, and their first ordinal.
    families: Vec<(u32, u32)>,
    /// The block that is being filled and those with an open container, by their first indexes.
    unfinished: Vec<(u32, Vec<Node>)>,
}

/// Rows of bits. A cell is zero for zero, and otherwise counts from its column's base, which moves
/// by the column's slope with each row.
#[derive(Clone, Copy, Default)]
struct Block {
    first_word: u32,
    row_bits: u16,
    bases: [u32; COLUMNS],
    slopes: [i8; COLUMNS],
    widths: [u8; COLUMNS],
}

impl Table {
    pub fn new(most_plain: usize) -> Self {
        Self { plain: Vec::with_capacity(most_plain.min(32)), most_plain, rest: None }
    }

    /// Nothing if any node is packed.
    pub fn all_plain_mut(&mut self) -> Option<&mut [Node]> {
        if self.rest.is_some() { None } else { Some(&mut self.plain) }
    }

    #[inline]
    pub fn len(&self) -> u32 {
        self.rest.as_ref().map_or(self.plain.len() as u32, |rest| rest.end)
    }

    #[inline(always)]
    pub fn push(&mut self, node: Node) {
        if self.plain.len() < self.plain.capacity() {
            self.plain.push(node)
        } else {
            self.grow(node.fields())
        }
    }

    #[inline(never)]
    fn grow(&mut self, node: Fields) {
        let first = self.plain.len();
        if first < self.most_plain {
            self.plain.reserve_exact((3 * first).min(self.most_plain - first));
            return self.plain.push(Node::of(node));
        }
        let new = || Packed { first: first as u32, end: first as u32, ..Packed::default() }.into();
        self.rest.get_or_insert_with(new).push(Node::of(node));
    }

    /// Ends the innermost open container. Returns its parent, its ordinal and its parent's type.
    #[inline]
    pub fn close(&mut self, index: u32, end: u32) -> (u32, u32, Type) {
        let after = self.len();
        let node = self.unpacked(index);
        (node.end, node.link) = (end, after);
        let (parent, ordinal) = (node.parent, node.ordinal);
        let outer = self.unpacked(parent).kind;
        self.rest.iter_mut().for_each(|rest| rest.pack_if_finished(index));
        (parent, ordinal, outer)
    }

    /// Where a container that is still open starts.
    pub fn start_of(&mut self, index: u32) -> usize {
        self.unpacked(index).start as usize
    }

    #[inline]
    fn unpacked(&mut self, index: u32) -> &mut Node {
        match self.rest.as_mut().filter(|rest| index >= rest.first) {
            None => &mut self.plain[index as usize],
            Some(rest) => {
                let place = rest.unfinished_with(index);
                let (first, nodes) = &mut rest.unfinished[place];
                &mut nodes[(index - *first) as usize]
            }
        }
    }

    /// Makes every node readable, once the document has ended.
    pub fn finish(&mut self) {
        if let Some(rest) = &mut self.rest {
            std::mem::take(&mut rest.unfinished)
                .iter()
                .for_each(|(first, nodes)| rest.pack(*first, nodes));
            rest.bits.extend([0, 0]);
        }
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Node {
        match (self.plain.get(index as usize), &self.rest) {
            (Some(node), _) => *node,
            (None, Some(rest)) => Node::of(rest.get(index)),
            (None, None) => unreachable!("every value has a node"),
        }
    }
}

impl Packed {
    fn push(&mut self, node: Node) {
        if ((self.end - self.first) as usize).is_multiple_of(BLOCK) {
            self.blocks.push(Block::default());
            self.unfinished.push((self.end, Vec::with_capacity(BLOCK)));
            if self.end > self.first {
                self.pack_if_finished(self.end - 1);
            }
        }
        self.unfinished.last_mut().into_iter().for_each(|(_, nodes)| nodes.push(node));
        self.end += 1;
    }

    fn unfinished_with(&self, index: u32) -> usize {
        self.unfinished.iter().rposition(|(first, _)| *first <= index).unwrap_or_default()
    }

    #[inline(never)]
    fn pack_if_finished(&mut self, index: u32) {
        let place = self.unfinished_with(index);
        if index >= self.first
            && place + 1 < self.unfinished.len()
            && self.unfinished[place].1.iter().all(|node| node.end != 0)
        {
            let (first, nodes) = self.unfinished.remove(place);
            self.pack(first, &nodes);
        }
    }

    /// Each column holds numbers that are close to each other, or zero, in any shape of document.
    fn row(&mut self, block: u32, index: u32, node: &Node) -> [u32; COLUMNS] {
        let (size, escaped) = match node.kind {
            Type::Object | Type::Array => (node.link - index, 0),
            _ => (0, node.link),
        };
        let (distance, family, ordinal) = if node.parent >= block {
            (index - node.parent, 0, node.ordinal)
        } else {
            let is_known = |(parent, first): &(u32, u32)| {
                *parent == node.parent
                    && node.ordinal.wrapping_sub(*first) < BLOCK as u32
                    && index > block
            };
            let known = self.families.last().copied().filter(is_known);
            self.families.extend(known.is_none().then_some((node.parent, node.ordinal)));
            (0, self.families.len() as u32, known.map_or(0, |(_, first)| node.ordinal - first))
        };
        [
            node.start,
            node.end - node.start,
            node.kind as u32,
            size,
            escaped,
            distance,
            family,
            ordinal + 1,
        ]
    }

    fn pack(&mut self, first: u32, nodes: &[Node]) {
        let rows: Vec<_> =
            (first..).zip(nodes).map(|(index, node)| self.row(first, index, node)).collect();
        let mut block = Block { first_word: self.bits.len() as u32, ..Block::default() };
        for column in 0..COLUMNS {
            let (base, slope, width) = narrowest(rows.iter().map(|row| row[column]));
            (block.bases[column], block.slopes[column], block.widths[column]) =
                (base, slope, width);
            block.row_bits += width as u16;
        }
        let (mut pending, mut count) = (0u128, 0);
        for (place, row) in rows.into_iter().enumerate() {
            for (column, cell) in row.into_iter().enumerate() {
                let above =
                    if cell == 0 { 0 } else { cell.wrapping_sub(block.base(column, place)) };
                pending |= u128::from(above) << count;
                count += block.widths[column];
                if count >= 64 {
                    self.bits.push(pending as u64);
                    (pending, count) = (pending >> 64, count - 64);
                }
            }
        }
        self.bits.extend((count > 0).then_some(pending as u64));
        self.blocks[(first - self.first) as usize / BLOCK] = block;
    }

    #[inline(never)]
    fn get(&self, index: u32) -> Fields {
        let place = (index - self.first) as usize;
        let block = &self.blocks[place / BLOCK];
        let mut bit = block.first_word as usize * 64 + place % BLOCK * usize::from(block.row_bits);
        let [start, length, kind, size, escaped, distance, family, ordinal] =
            std::array::from_fn(|column| {
                let words = &self.bits[bit / 64..][..2];
                let window = (u128::from(words[1]) << 64 | u128::from(words[0])) >> (bit % 64);
                let cell = (window as u64 & ((1 << block.widths[column]) - 1)) as u32;
                bit += usize::from(block.widths[column]);
                if cell == 0 { 0 } else { block.base(column, place % BLOCK).wrapping_add(cell) }
            });
        let (parent, first_ordinal) = match family {
            0 => (index - distance, 0),
            _ => self.families[family as usize - 1],
        };
        let link = if size > 0 { index + size } else { escaped };
        ([start, start + length, parent, first_ordinal + ordinal - 1, link], TYPES[kind as usize])
    }
}

impl Block {
    #[inline]
    fn base(&self, column: usize, place: usize) -> u32 {
        self.bases[column].wrapping_add_signed(i32::from(self.slopes[column]) * place as i32)
    }
}

/// The base and the slope with which a column needs the fewest bits, and that number.
fn narrowest(
    cells: impl DoubleEndedIterator<Item = u32> + ExactSizeIterator + Clone,
) -> (u32, i8, u8) {
    let placed = cells.enumerate().map(|(place, cell)| (place as i64, i64::from(cell)));
    let filled = placed.filter(|(_, cell)| *cell != 0);
    let Some((first, last)) = filled.clone().next().zip(filled.clone().next_back()) else {
        return (0, 0, 0);
    };
    let with = |slope: i8| {
        let levelled = filled.clone().map(|(place, cell)| cell - i64::from(slope) * place);
        let (least, most) = levelled
            .fold((i64::MAX, i64::MIN), |(low, high), cell| (low.min(cell), high.max(cell)));
        ((least - 1) as u32, slope, (most - least + 1).ilog2() as u8 + 1)
    };
    let slope = i8::try_from((last.1 - first.1) / (last.0 - first.0).max(1)).unwrap_or(0);
    let (level, sloped) = (with(0), (slope != 0).then(|| with(slope)));
    sloped.filter(|sloped| sloped.2 < level.2).unwrap_or(level)
}
