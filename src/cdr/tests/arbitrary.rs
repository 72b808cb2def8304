//! Random types, and values of them, from a seed.

use proptest::test_runner::{Config, RngSeed};

use crate::model::{
    Any, Case, Kind, Member, ObjectRef, TypeCode, TypeId, TypeName, UnionType, Value, ValueType,
};

/// The same cases on every run, and no files left behind.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

const MAX_DEPTH: u32 = 4;

pub(crate) struct Generator {
    state: u64,
    /// The instances that a later value may share, each with its type's id.
    instances: Vec<(usize, TypeName)>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { state: seed, instances: Vec::new() }
    }

    fn bits(&mut self) -> u64 {
        self.state =
            self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.state ^ self.state >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 1
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.bits() >> 20) as usize % limit
    }

    fn several<T>(&mut self, limit: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.below(limit)).map(|_| make(self)).collect()
    }

    /// Mostly ASCII, and always within Latin-1.
    pub fn text(&mut self) -> String {
        self.several(7, |this| if this.below(40) == 0 { 'é' } else { 'a' }).into_iter().collect()
    }

    fn name(&mut self) -> TypeName {
        TypeName::idl(&format!("{}{}", self.text(), self.bits()))
    }

    fn member(&mut self, table: &mut Vec<Kind>, depth: u32) -> Member {
        Member { name: self.text().into(), ty: self.type_id(table, depth + 1) }
    }

    fn type_code(&mut self, depth: u32) -> TypeCode {
        let mut table = Vec::new();
        let root = self.type_id(&mut table, depth);
        TypeCode::from_table(table, root)
    }

    fn type_id(&mut self, table: &mut Vec<Kind>, depth: u32) -> TypeId {
        if depth >= MAX_DEPTH || self.below(3) == 0 {
            let basic: Vec<_> = (0..28).filter_map(TypeId::basic).collect();
            return basic[self.below(basic.len())];
        }
        let index = table.len();
        table.push(Kind::Null);
        let (own, name) = (TypeId::of_entry(index), self.name());
        table[index] = match self.below(14) {
            0 => Kind::String { bound: 9 },
            1 => Kind::Fixed { digits: 5 + self.below(27) as u16, scale: 2 },
            2 => Kind::Interface { tc_kind: [14, 32, 34][self.below(3)], name },
            3 => Kind::Struct { name, members: self.several(5, |this| this.member(table, depth)) },
            4 => Kind::Exception { name, members: self.several(3, |this| this.member(table, depth)) },
            5 => Kind::Enum { name, labels: vec!["A".into(), "B".into()] },
            6 => Kind::Sequence { element: self.type_id(table, depth + 1), bound: 0 },
            7 => Kind::Array { element: self.type_id(table, depth + 1), length: 2 },
            8 => Kind::Alias { name, content: self.type_id(table, depth + 1) },
            9 => Kind::ValueBox { name, content: self.type_id(table, depth + 1) },
            10 => {
                let children = Member { name: "children".into(), ty: TypeId::of_entry(table.len()) };
                table.push(Kind::Sequence { element: own, bound: 0 });
                Kind::Struct { name, members: vec![children, self.member(table, depth)] }
            }
            11 => {
                let discriminator = TypeId::basic([2, 3, 8, 9, 23, 26][self.below(6)]).unwrap();
                let cases = (0..2).map(|label| Case { label, member: self.member(table, depth) }).collect();
                let default = [None, Some(0), Some(1)][self.below(3)];
                Kind::Union(Box::new(UnionType { name, discriminator, default, cases }))
            }
            _ => self.value_type(table, own, depth),
        };
        own
    }

    /// One that refers to itself, and may be truncatable to a base.
    fn value_type(&mut self, table: &mut Vec<Kind>, own: TypeId, depth: u32) -> Kind {
        let mut value =
            ValueType { tc_kind: 29, name: self.name(), modifier: 0, base: TypeId::NULL, members: vec![] };
        if self.below(2) == 0 {
            let index = table.len();
            table.push(Kind::Null);
            let base =
                ValueType { name: self.name(), members: vec![(self.member(table, depth), 0)], ..value };
            table[index] = Kind::Value(Box::new(base));
            (value.modifier, value.base) = (ValueType::TRUNCATABLE, TypeId::of_entry(index));
        }
        value.members = vec![(Member { name: "next".into(), ty: own }, 1)];
        value.members.extend(self.several(3, |this| (this.member(table, depth), 1)));
        Kind::Value(Box::new(value))
    }

    pub fn any(&mut self, depth: u32) -> Any {
        let ty = self.type_code(depth);
        Any { value: self.value(&ty, depth), ty }
    }

    fn value(&mut self, ty: &TypeCode, depth: u32) -> Value {
        let bits = self.bits();
        match ty.kind() {
            Kind::Null | Kind::Void => Value::Null,
            Kind::Short => Value::Integer((bits as i16).into()),
            Kind::Long => Value::Integer((bits as i32).into()),
            Kind::LongLong => Value::Integer(-i128::from(bits)),
            Kind::Octet => Value::Integer((bits as u8).into()),
            Kind::UShort | Kind::ULong | Kind::ULongLong => Value::Integer((bits as u16).into()),
            Kind::Float => Value::Float(bits as f32),
            Kind::Double | Kind::LongDouble => Value::Double(bits as f64 / -7.0),
            Kind::Boolean => Value::Boolean(self.below(2) == 0),
            Kind::Char => Value::Text("c".into()),
            Kind::WChar => Value::Text("€".into()),
            Kind::String { .. } => Value::Text(self.text()),
            Kind::WString { .. } => Value::Text(self.text().replace("aa", "𝄞")),
            Kind::Fixed { scale, .. } => Value::Fixed { units: (bits as i16).into(), scale: *scale },
            Kind::Enum { labels, .. } => Value::Enum { ordinal: 1, label: labels[1].clone() },
            Kind::Principal => Value::Octets(self.text().into()),
            Kind::Any => Value::Any(Box::new(self.any(depth + 1))),
            Kind::TypeCode => Value::TypeCode(self.type_code(depth + 1)),
            Kind::Interface { .. } => {
                let profiles = self.several(3, |this| (0, this.text().into()));
                Value::Object(Box::new(ObjectRef { type_id: self.text(), profiles }))
            }
            Kind::Struct { .. } | Kind::Exception { .. } => self.fields(ty, depth),
            Kind::Union(union) => self.union(ty, union, depth),
            Kind::Sequence { element, .. } => {
                let count = if depth > MAX_DEPTH { 0 } else { self.below(4) };
                self.elements(&ty.part(*element), count, depth)
            }
            Kind::Array { element, length } => self.elements(&ty.part(*element), *length as usize, depth),
            Kind::Alias { .. } | Kind::ValueBox { .. } | Kind::Value(_) => self.instance(ty, depth),
        }
    }

    fn fields(&mut self, ty: &TypeCode, depth: u32) -> Value {
        let field = |member: &Member| (member.name.clone(), self.value(&ty.part(member.ty), depth + 1));
        Value::Struct(ty.members().unwrap().iter().map(field).collect())
    }

    fn union(&mut self, ty: &TypeCode, union: &UnionType, depth: u32) -> Value {
        let label = self.below(3) as u8;
        let (label, discriminator) = match ty.resolve(union.discriminator) {
            Kind::Boolean => (label.min(1), Value::Boolean(label > 0)),
            Kind::Char | Kind::WChar => (label, Value::Text(char::from(label).into())),
            _ => (label, Value::Integer(label.into())),
        };
        let member = union.select(label.into()).map(|index| &union.cases[index].member);
        let member =
            member.map(|member| Box::new((member.name.clone(), self.value(&ty.part(member.ty), depth + 1))));
        Value::Union { discriminator: Box::new(discriminator), member }
    }

    fn elements(&mut self, element: &TypeCode, count: usize, depth: u32) -> Value {
        match element.kind() {
            Kind::Octet => Value::Octets(vec![7; count]),
            _ => Value::Sequence((0..count).map(|_| self.value(element, depth + 1)).collect()),
        }
    }

    fn instance(&mut self, ty: &TypeCode, depth: u32) -> Value {
        let name = ty.kind().name().unwrap();
        let earlier = self.instances.iter().find(|(_, known)| known == name).map(|(number, _)| *number);
        match (self.below(5), earlier) {
            (0 | 1, Some(number)) => return Value::Shared(number),
            (choice, _) if choice == 0 || depth > MAX_DEPTH => return Value::Null,
            _ => {}
        }
        let number = self.instances.len();
        self.instances.push((number, name.clone()));
        let state = match ty.kind() {
            Kind::ValueBox { content, .. } => self.value(&ty.part(*content), depth + 1),
            _ => self.fields(ty, depth),
        };
        Value::Instance { number, state: Box::new(state) }
    }
}
