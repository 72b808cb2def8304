//! `NamingContext` and `NamingContextExt`.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tokio::sync::MutexGuard;

use super::directory::{Bound, ROOT, Refusal, Tree};
use super::{Name, context_object};
use crate::access::{Right, Scope};
use crate::broker::Error;
use crate::corba::Corba;
use crate::corba::dispatch::{Caller, Outcome};
use crate::corba::faults::{no_such_object, no_such_operation, omg};
use crate::corba::interface::Interface;
use crate::corba::key::Object;
use crate::corba::marshal::unpack_reference;
use crate::orb::{Call, ExceptionKind, Fault, read_object, resolve_url, write_object};

/// What a `corbaname:` URL cannot hold as it is.
const URL_ESCAPES: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

impl Corba {
    /// Whether a context or an iterator exists.
    pub(in crate::corba) async fn find_in_naming(&self, object: Object) -> Outcome {
        match object.interface {
            _ if !self.naming.plan.serve => Err(no_such_object()),
            Interface::NamingContext => Ok(self.naming.directory.open(object.uid.0).await.map(drop)?),
            _ => self.naming.iterators.has(object.uid).then_some(()).ok_or_else(no_such_object),
        }
    }
}

impl Caller<'_> {
    pub async fn naming_context(&self, context: u64, call: &mut Call<'_>) -> Outcome {
        match call.operation {
            "resolve" => self.resolve(context, &Name::read(&mut call.args)?, call).await?,
            "resolve_str" => self.resolve(context, &parse(&call.args.string()?)?, call).await?,
            "list" => self.list_bindings(&*self.open_context(context).await?, context, call)?,
            "to_name" => parse(&call.args.string()?)?.write(&mut call.out)?,
            "to_string" => match Name::read(&mut call.args)? {
                name if name.0.is_empty() => return Err(Refusal::InvalidName.into()),
                name => call.out.string(&name.to_string())?,
            },
            "to_url" => call.out.string(&url(&call.args.string()?, &call.args.string()?)?)?,
            "bind" | "rebind" | "bind_context" | "rebind_context" => self.bind(context, call).await?,
            "unbind" => {
                self.edit_context(context).await?.unbind(context, &Name::read(&mut call.args)?).await?
            }
            "new_context" | "bind_new_context" => {
                let mut tree = self.edit_context(context).await?;
                let id = match call.operation {
                    "new_context" => tree.new_context().await?,
                    _ => tree.bind_new_context(context, &Name::read(&mut call.args)?).await?,
                };
                write_object(&mut call.out, &self.corba.reference(context_object(id)));
            }
            "destroy" if context == ROOT => {
                return Err(ExceptionKind::NoPermission.because("the root context stays").into());
            }
            "destroy" => self.edit_context(context).await?.destroy(context).await?,
            _ => return Err(no_such_operation()),
        }
        Ok(())
    }

    pub(super) async fn open_context(&self, context: u64) -> Outcome<MutexGuard<'_, Tree>> {
        Ok(self.corba.naming.directory.open(context).await?)
    }

    /// A binding decides where other clients go, so changing one takes an administrator.
    async fn edit_context(&self, context: u64) -> Outcome<MutexGuard<'_, Tree>> {
        self.principal.check(Right::Administer, Scope::SERVICE)?;
        self.open_context(context).await
    }

    async fn resolve(&self, context: u64, name: &Name, call: &mut Call<'_>) -> Outcome {
        let found = match self.open_context(context).await?.resolve(context, name)? {
            Bound::Object(packed) | Bound::ForeignContext(packed) => unpack_reference(packed),
            Bound::Context(id) => self.corba.reference(context_object(*id)),
            Bound::Own(announced) => self.corba.reference_to(announced),
        };
        write_object(&mut call.out, &found);
        Ok(())
    }

    async fn bind(&self, context: u64, call: &mut Call<'_>) -> Outcome {
        let (name, reference) = (Name::read(&mut call.args)?, read_object(&mut call.args)?);
        let own = self.corba.references.recognise(&reference);
        let bound = match own.filter(|own| own.interface == Interface::NamingContext) {
            _ if !call.operation.ends_with("context") => Bound::Object(self.corba.peer(reference)?.reference),
            Some(own) => Bound::Context(own.uid.0),
            None if reference.profiles.is_empty() => {
                return Err(ExceptionKind::BadParam.because("the context is nil").into());
            }
            None => Bound::ForeignContext(self.corba.peer(reference)?.reference),
        };
        let replace = call.operation.starts_with("rebind");
        Ok(self.edit_context(context).await?.bind(context, &name, bound, replace).await?)
    }
}

fn parse(text: &str) -> Result<Name, Refusal> {
    text.parse().map_err(|_| Refusal::InvalidName)
}

fn url(address: &str, name: &str) -> Outcome<String> {
    if !address.starts_with("rir:") && resolve_url(&format!("corbaloc:{address}")).is_err() {
        return Err(Fault::user(omg!("CosNaming/NamingContextExt/InvalidAddress")));
    }
    if name.is_empty() {
        return Ok(format!("corbaname:{address}"));
    }
    parse(name)?;
    Ok(format!("corbaname:{address}#{}", utf8_percent_encode(name, URL_ESCAPES)))
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        let not_found = |reason: u32, rest: Name| {
            Self::user_with(omg!("CosNaming/NamingContext/NotFound"), move |out| {
                out.u32(reason);
                rest.write(out)
            })
        };
        match refusal {
            Refusal::Missing { rest } => not_found(0, rest),
            Refusal::NotContext { rest } => not_found(1, rest),
            Refusal::NotObject { rest } => not_found(2, rest),
            Refusal::Foreign { context, rest } => {
                Self::user_with(omg!("CosNaming/NamingContext/CannotProceed"), move |out| {
                    write_object(out, &unpack_reference(&context));
                    rest.write(out)
                })
            }
            Refusal::InvalidName => Self::user(omg!("CosNaming/NamingContext/InvalidName")),
            Refusal::AlreadyBound => Self::user(omg!("CosNaming/NamingContext/AlreadyBound")),
            Refusal::NotEmpty => Self::user(omg!("CosNaming/NamingContext/NotEmpty")),
            Refusal::Gone => no_such_object(),
            Refusal::Full => ExceptionKind::ImpLimit.because(refusal.to_string()).into(),
            Refusal::Store(error) => Error::from(error).into(),
        }
    }
}
