//! `cosnotify type`.

use std::path::PathBuf;

use hyper::Method;
use serde_json::{Map, Value, json};

use super::api::Route;
use super::catalog::{Catalog, NewEntry, OldEntry};
use super::context::{Context, Flags, Limit, spinner};
use crate::cli::output::Cell::{At, By};
use crate::cli::output::{self, field, fields, members, plain, text};
use crate::cli::{Exit, Failure};
use crate::data::{type_name, type_text};
use crate::idl::{Direction, Idl, Interface, Operation, Parameter, Sources};
use crate::model::TypeId;
use crate::model::written::StorageName;

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Verb {
    /// List the declared document types
    List(Limit),
    /// Show one type, with its shape and an example in JSON
    Show {
        /// Its name, DOMAIN/TYPE
        name: String,
        /// Print only the JSON Schema of its data
        #[arg(long)]
        schema: bool,
    },
    /// Declare a type, named DOMAIN/TYPE
    Create {
        #[command(flatten)]
        entry: NewEntry,
        /// Whether its events are stored [default: as their publisher or their channel says]
        #[arg(long, value_enum)]
        storage: Option<StorageName>,
        /// Refuse its events
        #[arg(long)]
        not_publishable: bool,
        #[command(flatten)]
        shape: Shape,
    },
    /// Take a type's shape from the newest such CORBA event that a channel holds, or else from the next one
    Learn {
        /// A channel's name or id
        channel: String,
        /// The events' type; that of plain anys is /%ANY
        #[arg(value_name = "DOMAIN/TYPE")]
        name: String,
        /// Give the shape to this type instead
        #[arg(long = "as", value_name = "DOMAIN/TYPE")]
        target: Option<String>,
        /// How long to wait for an event
        #[arg(long, value_name = "DURATION", default_value = "10m")]
        wait: String,
    },
    /// Check IDL files, and list their types and interfaces; it needs no service
    Idl {
        /// The IDL files
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        preprocessor: Preprocessor,
    },
    /// Remove a type's declaration
    Destroy(OldEntry),
}

#[derive(clap::Args)]
#[command(next_help_heading = "Its shape")]
pub(in crate::cli) struct Shape {
    /// A filterable field and its IDL type, such as severity=Plant::Severity; fields keep their order
    #[arg(long = "field", value_name = "NAME=TYPE", value_parser = parse_field)]
    fields: Vec<(String, String)>,
    /// A field that an event may lack
    #[arg(long, value_name = "NAME")]
    optional: Vec<String>,
    /// The IDL type of the body
    #[arg(long, value_name = "TYPE")]
    body: Option<String>,
    /// Make each event a plain any that holds the body
    #[arg(long, requires = "body", conflicts_with = "fields")]
    plain_any: bool,
    /// An IDL file that has these types [default: those of the service's configuration]
    #[arg(long, value_name = "FILE")]
    idl: Vec<PathBuf>,
    #[command(flatten)]
    preprocessor: Preprocessor,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Preprocessor {
    /// A folder that has files which the IDL includes
    #[arg(long, short = 'I', value_name = "DIR")]
    include: Vec<PathBuf>,
    /// A macro for the IDL
    #[arg(long, short = 'D', value_name = "NAME[=VALUE]")]
    define: Vec<String>,
}

const TYPES: Catalog = Catalog {
    noun: "type",
    columns: &[
        ("NAME", At("/name")),
        ("PUBLISHABLE", At("/publishable")),
        ("STORAGE", At("/storage")),
        ("SHAPE", By(summary)),
    ],
};

fn parse_field(text: &str) -> Result<(String, String), &'static str> {
    let (name, ty) = text.rsplit_once('=').ok_or("write NAME=TYPE")?;
    Ok((name.trim().into(), ty.trim().into()))
}

impl Verb {
    pub(super) async fn run(self, flags: Flags) -> Result<(), Failure> {
        match self {
            Self::Idl { files, preprocessor } => list_idl(&preprocessor.read(files)?, flags.json),
            Self::List(limit) => Context::open(flags).await?.list(&TYPES.route(), limit, TYPES.columns).await,
            Self::Show { name, schema } => {
                let context = Context::open(flags).await?;
                let found = context
                    .api
                    .get(&TYPES.route().then(&name).with("schema", schema.then_some(true)))
                    .await?;
                match found.get("schema") {
                    Some(schema) => output::print(&output::json(schema, true)),
                    None if schema => Err(Exit::Failed.because(format!("the type {name:?} has no shape"))),
                    None => context.show(&found, report),
                }
            }
            Self::Create { entry, storage, not_publishable, shape } => {
                let mut settings = shape.settings()?;
                (settings["storage"], settings["publishable"]) = (json!(storage), json!(!not_publishable));
                TYPES.create(&Context::open(flags).await?, entry, settings).await
            }
            Self::Learn { channel, name, target, wait } => {
                let (context, waiting) = (Context::open(flags).await?, spinner("looking for an event"));
                let lesson = json!({ "type": name, "as": target, "wait": wait });
                let learnt =
                    context.api.call(Method::POST, &Route::channel(&channel).then("learn"), lesson).await?;
                drop(waiting);
                context.show(&learnt, report)
            }
            Self::Destroy(entry) => TYPES.destroy(&Context::open(flags).await?, entry).await,
        }
    }
}

impl Preprocessor {
    fn read(self, files: Vec<PathBuf>) -> Result<Idl, Failure> {
        Idl::read(&Sources { files, include: self.include, define: self.define })
            .map_err(|error| Exit::Usage.because(error))
    }
}

impl Shape {
    fn settings(self) -> Result<Value, Failure> {
        let Self { fields, optional, body, plain_any, idl, preprocessor } = self;
        let mut types = Map::new();
        for (name, ty) in fields {
            if types.insert(name.clone(), ty.into()).is_some() {
                return Err(Exit::Usage.because(format!("the field {name:?} is given twice")));
            }
        }
        if !idl.is_empty() && types.is_empty() && body.is_none() {
            return Err(
                Exit::Usage.because("say which of the IDL's types the events have, with --field or --body")
            );
        }
        let named_types = (!idl.is_empty()).then(|| {
            type_text(preprocessor.read(idl)?.types.as_type_code())
                .map_err(|error| Exit::Usage.because(error))
        });
        let fields = (!types.is_empty()).then_some(types);
        Ok(json!({
            "fields": fields, "optional": optional, "body": body, "plain_any": plain_any,
            "named_types": named_types.transpose()?,
        }))
    }
}

fn summary(declared: &Value) -> String {
    let count =
        declared["fields"].as_object().map(Map::len).filter(|&count| count > 0 || declared["body"].is_null());
    let fields = count.map(|count| format!("{count} {}", if count == 1 { "field" } else { "fields" }));
    let role = if declared["plain_any"] == true { "plain any" } else { "body" };
    let body = declared["body"].as_str().map(|body| format!("{role} {body}"));
    fields.into_iter().chain(body).collect::<Vec<_>>().join(", ")
}

fn report(declared: &Value) -> String {
    let line = |(name, ty): (&String, &Value)| {
        let is_optional = members(&declared["optional"]).iter().any(|optional| optional == name);
        format!("{name}: {}{}", text(ty), if is_optional { " (optional)" } else { "" })
    };
    let example = declared.get("example").map(|example| output::json(example, true)).unwrap_or_default();
    let sections: [(_, Vec<_>); 3] = [
        ("Fields", declared["fields"].as_object().into_iter().flatten().map(line).collect()),
        ("IDL", members(&declared["definitions"]).iter().map(text).collect()),
        ("Example", example.lines().map(Into::into).collect()),
    ];
    let mut report = fields(declared, TYPES.columns);
    for (title, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        report += &format!("\n\n{title}:");
        report.extend(lines.iter().map(|line| format!("\n  {}", plain(line))));
    }
    report
}

fn list_idl(idl: &Idl, as_json: bool) -> Result<(), Failure> {
    let entry = |name: &str, id: TypeId| {
        let ty = idl.type_code(id);
        let repository_id = ty.root().kind_in(ty.table()).name().map(|name| name.id.to_string());
        let type_code = type_text(&ty).map_err(|error| Exit::Usage.because(format!("{name}: {error}")))?;
        Ok(json!({ "name": name, "repository_id": repository_id, "type_code": type_code }))
    };
    let types = idl.types.members().iter().map(|member| entry(&member.name, member.ty));
    let types = Value::Array(types.collect::<Result<_, Failure>>()?);
    let interface = |Interface { name, repository_id, bases, operations }: &Interface| {
        let operations: Vec<_> = operations.iter().map(|operation| signature(idl, operation)).collect();
        json!({ "name": name, "repository_id": repository_id, "bases": bases, "operations": operations })
    };
    let interfaces: Vec<_> = idl.interfaces.iter().map(interface).collect();
    if as_json {
        return output::print(&output::json(&json!({ "types": types, "interfaces": interfaces }), true));
    }
    let mut listing =
        output::table(&types, &[("TYPE", At("/name")), ("REPOSITORY ID", At("/repository_id"))]);
    for interface in interfaces.iter().filter(|interface| !members(&interface["operations"]).is_empty()) {
        listing += &format!("\n\ninterface {}", field(interface, "/name"));
        listing.extend(
            members(&interface["operations"]).iter().map(|operation| format!("\n  {}", text(operation))),
        );
    }
    output::print(&listing)
}

fn signature(idl: &Idl, Operation { name, oneway, result, parameters, raises }: &Operation) -> String {
    let named = |id: &TypeId| type_name(idl.types.as_type_code(), *id);
    let parameter = |Parameter { name, direction, ty }: &Parameter| match direction {
        Direction::In => format!("in {} {name}", named(ty)),
        Direction::Out => format!("out {} {name}", named(ty)),
        Direction::InOut => format!("inout {} {name}", named(ty)),
    };
    let parameters = parameters.iter().map(parameter).collect::<Vec<_>>().join(", ");
    let raises = raises.iter().map(named).reduce(|list, next| format!("{list}, {next}"));
    let raises = raises.map(|list| format!(" raises ({list})")).unwrap_or_default();
    format!("{}{} {name}({parameters}){raises}", if *oneway { "oneway " } else { "" }, named(result))
}
