//! The IDL types that a document type's events have.

use super::{Kind, Member, TypeCode, TypeName};

const LIBRARY: &str = "cosnotify/NamedTypes";

/// What JSON and serde data of one type are converted to.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct EventShape {
    /// The filterable data, in order.
    pub fields: Vec<ShapeField>,
    pub body: Option<TypeCode>,
    /// The events are plain anys that hold the body.
    pub plain_any: bool,
    /// The types that a value inside an any may name.
    pub named_types: NamedTypes,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ShapeField {
    pub name: String,
    pub ty: TypeCode,
    pub optional: bool,
}

impl EventShape {
    /// Those of its fields and its body.
    pub fn types(&self) -> impl Iterator<Item = &TypeCode> {
        self.fields.iter().map(|field| &field.ty).chain(&self.body)
    }
}

/// Types by their scoped names. They are the members of one struct, which is stored and sent as any TypeCode is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NamedTypes(TypeCode);

impl Default for NamedTypes {
    fn default() -> Self {
        Self(TypeCode::NULL)
    }
}

impl NamedTypes {
    /// The members' types are in `table`. Of two with one name, the first counts.
    pub fn new(mut table: Vec<Kind>, mut members: Vec<Member>) -> Self {
        if members.is_empty() {
            return Self::default();
        }
        members.sort_by(|one, other| one.name.cmp(&other.name));
        members.dedup_by(|one, other| one.name == other.name);
        let root = super::TypeId::of_entry(table.len());
        table.push(Kind::Struct { name: TypeName::idl(LIBRARY), members });
        Self(TypeCode::from_table(table, root))
    }

    /// The reverse of [`Self::as_type_code`].
    pub fn from_type_code(ty: &TypeCode) -> Self {
        Self::new(ty.table().to_vec(), Self(ty.clone()).members().to_vec()).compacted()
    }

    /// The named parts of these types, and all that `libraries` have.
    pub fn gather(types: &[TypeCode], libraries: &[&Self]) -> Self {
        let libraries = libraries.iter().map(|library| library.0.clone());
        let all = TypeCode::structure(
            TypeName::new("", ""),
            libraries.chain(types.iter().cloned()).map(|ty| ("", ty)),
        );
        let (mut members, own) = (Vec::new(), TypeName::idl(LIBRARY));
        let kinds = || all.table().iter().enumerate();
        for (_, kind) in kinds().filter(|(_, kind)| kind.name() == Some(&own)) {
            members.extend(
                if let Kind::Struct { members, .. } = kind { &members[..] } else { &[] }.iter().cloned(),
            );
        }
        for (index, name) in
            kinds().filter_map(|(index, kind)| Some((index, kind.name().filter(|name| **name != own)?)))
        {
            members.push(Member { name: name.scoped().into(), ty: super::TypeId::of_entry(index) });
        }
        members.retain(|member| !member.name.is_empty());
        Self::new(all.table().to_vec(), members).compacted()
    }

    fn compacted(self) -> Self {
        Self(self.0.compacted())
    }

    pub fn as_type_code(&self) -> &TypeCode {
        &self.0
    }

    pub fn members(&self) -> &[Member] {
        if let Kind::Struct { members, .. } = self.0.kind() { members } else { &[] }
    }

    pub fn get(&self, name: &str) -> Option<TypeCode> {
        let (members, name) = (self.members(), name.strip_prefix("::").unwrap_or(name));
        let index = members.binary_search_by(|member| (*member.name).cmp(name)).ok()?;
        Some(self.0.part(members[index].ty).compacted())
    }
}
