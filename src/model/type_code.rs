//! IDL types. A type may contain itself, so its parts live in a table and name each other by index.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

/// Names a part of the [`TypeCode`] that it came from. Types without parameters have the same id in all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TypeId(u32);

/// The types without parameters, at the index that is their `TCKind`. Other indexes are never used.
static BASIC: [Kind; 28] = {
    use Kind::*;
    #[rustfmt::skip]
    let kinds = [
        Null, Void, Short, Long, UShort, ULong, Float, Double, Boolean, Char, Octet, Any, TypeCode, Principal,
        Null, Null, Null, Null, String { bound: 0 }, Null, Null, Null, Null,
        LongLong, ULongLong, LongDouble, WChar, WString { bound: 0 },
    ];
    kinds
};

impl TypeId {
    pub const NULL: Self = Self(0);

    /// The type with this `TCKind`, if that says all there is to say. Strings are taken as unbounded.
    pub fn basic(tc_kind: u32) -> Option<Self> {
        matches!(tc_kind, 0..=13 | 18 | 23..=27).then_some(Self(tc_kind))
    }

    /// The id of entry `index` of a table given to [`TypeCode::from_table`].
    pub fn of_entry(index: usize) -> Self {
        Self((BASIC.len() + index) as u32)
    }

    /// The `TCKind` of a type without parameters.
    pub fn as_basic(self) -> Option<u32> {
        self.entry().is_none().then_some(self.0)
    }

    pub fn entry(self) -> Option<usize> {
        (self.0 as usize).checked_sub(BASIC.len())
    }

    pub fn kind_in(self, table: &[Kind]) -> &Kind {
        self.entry().map_or_else(|| &BASIC[self.0 as usize], |index| &table[index])
    }
}

/// A type's repository id and its unscoped name. Either may be empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TypeName {
    pub id: Arc<str>,
    pub name: Arc<str>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Member {
    pub name: Arc<str>,
    pub ty: TypeId,
}

/// One label of a union. A case with several labels appears once for each.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Case {
    /// An integer, an ordinal, a character's code, or 0 and 1 for booleans.
    pub label: i128,
    pub member: Member,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct UnionType {
    pub name: TypeName,
    pub discriminator: TypeId,
    pub default: Option<usize>,
    pub cases: Vec<Case>,
}

impl ValueType {
    pub const CUSTOM: i16 = 1;
    pub const TRUNCATABLE: i16 = 3;
}

impl UnionType {
    /// The index of the case that a discriminator selects.
    pub fn select(&self, label: i128) -> Option<usize> {
        let explicit = |&index: &usize| self.cases[index].label == label && Some(index) != self.default;
        (0..self.cases.len()).find(explicit).or(self.default)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ValueType {
    /// 29 for a value type, 36 for an event type.
    pub tc_kind: u32,
    pub name: TypeName,
    pub modifier: i16,
    /// [`TypeId::NULL`] if there is none.
    pub base: TypeId,
    /// Its own members, each with its visibility.
    pub members: Vec<(Member, i16)>,
}

/// One level of a type. A bound of 0 is no bound.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Null,
    Void,
    Short,
    Long,
    UShort,
    ULong,
    LongLong,
    ULongLong,
    Float,
    Double,
    LongDouble,
    Boolean,
    Char,
    WChar,
    Octet,
    Any,
    TypeCode,
    Principal,
    String {
        bound: u32,
    },
    WString {
        bound: u32,
    },
    Fixed {
        digits: u16,
        scale: i16,
    },
    /// An interface of any sort, a component, a home or a native type, told apart by `TCKind`.
    Interface {
        tc_kind: u32,
        name: TypeName,
    },
    Struct {
        name: TypeName,
        members: Vec<Member>,
    },
    Exception {
        name: TypeName,
        members: Vec<Member>,
    },
    Union(Box<UnionType>),
    Enum {
        name: TypeName,
        labels: Vec<Arc<str>>,
    },
    Sequence {
        element: TypeId,
        bound: u32,
    },
    Array {
        element: TypeId,
        length: u32,
    },
    Alias {
        name: TypeName,
        content: TypeId,
    },
    ValueBox {
        name: TypeName,
        content: TypeId,
    },
    Value(Box<ValueType>),
}

impl Kind {
    pub fn name(&self) -> Option<&TypeName> {
        match self {
            Self::Interface { name, .. }
            | Self::Struct { name, .. }
            | Self::Exception { name, .. }
            | Self::Enum { name, .. }
            | Self::Alias { name, .. }
            | Self::ValueBox { name, .. } => Some(name),
            Self::Union(union) => Some(&union.name),
            Self::Value(value) => Some(&value.name),
            _ => None,
        }
    }

    #[cfg(feature = "server")]
    pub fn name_mut(&mut self) -> Option<&mut TypeName> {
        match self {
            Self::Interface { name, .. }
            | Self::Struct { name, .. }
            | Self::Exception { name, .. }
            | Self::Enum { name, .. }
            | Self::Alias { name, .. }
            | Self::ValueBox { name, .. } => Some(name),
            Self::Union(union) => Some(&mut union.name),
            Self::Value(value) => Some(&mut value.name),
            _ => None,
        }
    }

    fn for_each_part(&mut self, mut visit: impl FnMut(&mut TypeId)) {
        match self {
            Self::Struct { members, .. } | Self::Exception { members, .. } => {
                members.iter_mut().for_each(|member| visit(&mut member.ty));
            }
            Self::Union(union) => {
                visit(&mut union.discriminator);
                union.cases.iter_mut().for_each(|case| visit(&mut case.member.ty));
            }
            Self::Value(value) => {
                visit(&mut value.base);
                value.members.iter_mut().for_each(|(member, _)| visit(&mut member.ty));
            }
            Self::Sequence { element: part, .. }
            | Self::Array { element: part, .. }
            | Self::Alias { content: part, .. }
            | Self::ValueBox { content: part, .. } => visit(part),
            _ => {}
        }
    }
}

/// A complete type, cheap to clone. `==` compares tables, so one type built in two ways may differ.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TypeCode {
    table: Option<Arc<[Kind]>>,
    root: TypeId,
}

impl TypeCode {
    pub const NULL: Self = Self::basic(TypeId::NULL);
    pub const VOID: Self = Self::basic(TypeId(1));
    pub const SHORT: Self = Self::basic(TypeId(2));
    pub const LONG: Self = Self::basic(TypeId(3));
    pub const USHORT: Self = Self::basic(TypeId(4));
    pub const ULONG: Self = Self::basic(TypeId(5));
    pub const FLOAT: Self = Self::basic(TypeId(6));
    pub const DOUBLE: Self = Self::basic(TypeId(7));
    pub const BOOLEAN: Self = Self::basic(TypeId(8));
    pub const CHAR: Self = Self::basic(TypeId(9));
    pub const OCTET: Self = Self::basic(TypeId(10));
    pub const ANY: Self = Self::basic(TypeId(11));
    pub const TYPE_CODE: Self = Self::basic(TypeId(12));
    pub const STRING: Self = Self::basic(TypeId(18));
    pub const LONG_LONG: Self = Self::basic(TypeId(23));
    pub const ULONG_LONG: Self = Self::basic(TypeId(24));

    /// `root` comes from [`TypeId::basic`].
    pub const fn basic(root: TypeId) -> Self {
        Self { table: None, root }
    }

    /// Every id must lie within the table, and no alias or base may lead back to itself.
    pub fn from_table(table: Vec<Kind>, root: TypeId) -> Self {
        Self { table: (!table.is_empty()).then(|| table.into()), root }
    }

    /// Makes a type from others. `make` gets a function that takes one in and gives its id.
    pub fn compose(make: impl FnOnce(&mut dyn FnMut(&TypeCode) -> TypeId) -> Kind) -> Self {
        let mut table = Vec::new();
        let kind = make(&mut |part| {
            let offset = table.len();
            let moved = |id: TypeId| id.entry().map_or(id, |index| TypeId::of_entry(index + offset));
            table.extend_from_slice(part.table());
            table[offset..].iter_mut().for_each(|kind: &mut Kind| kind.for_each_part(|id| *id = moved(*id)));
            moved(part.root)
        });
        let root = TypeId::of_entry(table.len());
        table.push(kind);
        Self::from_table(table, root)
    }

    pub fn structure<'a>(name: TypeName, members: impl IntoIterator<Item = (&'a str, TypeCode)>) -> Self {
        Self::compose(|add| {
            let members = members.into_iter().map(|(name, ty)| Member { name: name.into(), ty: add(&ty) });
            Kind::Struct { name, members: members.collect() }
        })
    }

    pub fn sequence(element: &TypeCode) -> Self {
        Self::compose(|add| Kind::Sequence { element: add(element), bound: 0 })
    }

    pub fn alias(name: TypeName, content: &TypeCode) -> Self {
        Self::compose(|add| Kind::Alias { name, content: add(content) })
    }

    pub fn root(&self) -> TypeId {
        self.root
    }

    pub fn table(&self) -> &[Kind] {
        self.table.as_deref().unwrap_or_default()
    }

    /// A part of this type as a type of its own.
    pub fn part(&self, id: TypeId) -> Self {
        Self { table: id.entry().and_then(|_| self.table.clone()), root: id }
    }

    /// The same type, with only its own parts in its table.
    pub fn compacted(&self) -> Self {
        let (mut moved, mut wanted, mut table) = (HashMap::new(), Vec::new(), Vec::new());
        let mut place = |id: &mut TypeId, wanted: &mut Vec<usize>| {
            if let Some(index) = id.entry() {
                *id = *moved.entry(index).or_insert_with(|| {
                    wanted.push(index);
                    TypeId::of_entry(wanted.len() - 1)
                });
            }
        };
        let mut root = self.root;
        place(&mut root, &mut wanted);
        while let Some(&index) = wanted.get(table.len()) {
            let mut kind = self.table()[index].clone();
            kind.for_each_part(|id| place(id, &mut wanted));
            table.push(kind);
        }
        Self::from_table(table, root)
    }

    /// Whether a value of a [`Self::compacted`] type may hold an any or a TypeCode.
    #[cfg(feature = "server")]
    pub fn is_open(&self) -> bool {
        let is_open = |id: TypeId| id == Self::ANY.root || id == Self::TYPE_CODE.root;
        let mut found = is_open(self.root);
        self.table().to_vec().iter_mut().for_each(|kind| kind.for_each_part(|id| found |= is_open(*id)));
        found
    }

    /// The state of one of this table's value types: its bases' members, then its own.
    pub fn state_of(&self, value: &ValueType) -> Vec<Member> {
        let mut members = match self.resolve(value.base) {
            Kind::Value(base) => self.state_of(base),
            _ => Vec::new(),
        };
        members.extend(value.members.iter().map(|(member, _)| member.clone()));
        members
    }

    /// The members of a struct, an exception or a value type.
    pub fn members(&self) -> Option<Cow<'_, [Member]>> {
        match self.kind() {
            Kind::Struct { members, .. } | Kind::Exception { members, .. } => Some(members.into()),
            Kind::Value(value) => Some(self.state_of(value).into()),
            _ => None,
        }
    }

    /// The outermost level, beneath any aliases.
    pub fn kind(&self) -> &Kind {
        self.resolve(self.root)
    }

    /// The outermost level of a part, beneath any aliases.
    #[inline]
    pub fn resolve(&self, mut id: TypeId) -> &Kind {
        loop {
            match id.kind_in(self.table()) {
                Kind::Alias { content, .. } => id = *content,
                kind => return kind,
            }
        }
    }
}

impl TypeName {
    pub fn new(id: &str, name: &str) -> Self {
        Self { id: id.into(), name: name.into() }
    }

    /// The name with its modules, such as `TimeBase::TimeT`, as far as the repository id tells them.
    pub fn scoped(&self) -> String {
        let path = self.id.strip_prefix("IDL:").and_then(|rest| rest.rsplit_once(':')).map(|(path, _)| path);
        let parts: Vec<_> = path.unwrap_or_default().split('/').filter(|part| !part.contains('.')).collect();
        match parts.last() {
            Some(last) if !last.is_empty() && (self.name.is_empty() || **last == *self.name) => {
                parts.join("::")
            }
            _ => self.name.to_string(),
        }
    }

    /// The name that an IDL compiler gives to `path`, such as `omg.org/TimeBase/TimeT`.
    pub fn idl(path: &str) -> Self {
        Self::new(&format!("IDL:{path}:1.0"), path.rsplit('/').next().unwrap_or(path))
    }
}
