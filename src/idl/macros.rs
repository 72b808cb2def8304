//! The preprocessor's macros.

use std::collections::HashMap;
use std::sync::Arc;

use super::lexer::{self, Class, Token};
use super::{MAX_IDL_NESTING, Place, Result};

/// What all files and all expansions may come to. A few macros can otherwise make billions of tokens.
const MAX_TOKEN_BYTES: usize = if cfg!(fuzzing) { 1 << 20 } else { 256 << 20 };

struct Macro {
    parameters: Option<HashMap<Arc<str>, usize>>,
    body: Vec<Token>,
}

#[derive(Default)]
pub(super) struct Macros {
    defined: HashMap<Arc<str>, Arc<Macro>>,
    /// A macro is not expanded within itself.
    expanding: Vec<Arc<str>>,
    expanded_bytes: usize,
}

impl Macros {
    pub fn is_defined(&self, name: &str) -> bool {
        self.defined.contains_key(name)
    }

    pub fn undefine(&mut self, name: &str) {
        self.defined.remove(name);
    }

    /// `tokens` follow `#define`.
    pub fn define(&mut self, tokens: &[Token], place: &Place) -> Result<()> {
        let [name @ Token { class: Class::Word, .. }, rest @ ..] = tokens else {
            return Err(place.error("a macro needs a name"));
        };
        let (parameters, body) = match rest {
            [open, rest @ ..] if open.is("(") && !open.follows_space => {
                let close = rest.iter().position(|token| token.is(")"));
                let close = close.ok_or_else(|| place.error("the macro's parameters have no `)`"))?;
                let names =
                    rest[..close].iter().filter(|token| !token.is(",")).map(|token| token.text.clone());
                (Some(names.zip(0..).collect()), &rest[close + 1..])
            }
            body => (None, body),
        };
        self.defined.insert(name.text.clone(), Arc::new(Macro { parameters, body: body.to_vec() }));
        Ok(())
    }

    pub fn expand(&mut self, mut tokens: &[Token], depth: usize, out: &mut Vec<Token>) -> Result<()> {
        while let [token, rest @ ..] = tokens {
            tokens = rest;
            self.charge(token)?;
            let found = self.defined.get(&token.text).filter(|_| !self.expanding.contains(&token.text));
            let is_called = |found: &&Arc<Macro>| {
                found.parameters.is_none() || rest.first().is_some_and(|next| next.is("("))
            };
            let Some(found) = found.filter(is_called).cloned() else {
                out.push(token.clone());
                continue;
            };
            if depth == MAX_IDL_NESTING {
                return Err(token.place.error(format!("macros are nested more than {MAX_IDL_NESTING} deep")));
            }
            let arguments = match &found.parameters {
                Some(parameters) => arguments(token, &mut tokens, parameters.len())?,
                None => Vec::new(),
            };
            let replaced = self.substitute(&found, &arguments, token, depth)?;
            self.expanding.push(token.text.clone());
            self.expand(&replaced, depth + 1, out)?;
            self.expanding.pop();
        }
        Ok(())
    }

    fn charge(&mut self, token: &Token) -> Result<()> {
        self.expanded_bytes += size_of::<Token>() + token.text.len();
        if self.expanded_bytes > MAX_TOKEN_BYTES {
            return Err(token.place.error("the IDL is too large once its macros are expanded"));
        }
        Ok(())
    }

    /// The macro's body with its arguments in place, all on the line of the `call`.
    fn substitute(
        &mut self,
        found: &Macro,
        arguments: &[&[Token]],
        call: &Token,
        depth: usize,
    ) -> Result<Vec<Token>> {
        let argument = |token: &Token| arguments.get(*found.parameters.as_ref()?.get(&token.text)?).copied();
        let (mut out, mut body, mut pastes) = (Vec::<Token>::new(), found.body.iter().peekable(), false);
        while let Some(token) = body.next() {
            self.charge(&Token { place: call.place.clone(), ..token.clone() })?;
            let mut part = Vec::new();
            if token.is("##") {
                pastes = true;
                continue;
            } else if let Some(quoted) = body.peek().filter(|_| token.is("#")).and_then(|next| argument(next))
            {
                let text = lexer::spelling(quoted).replace('\\', "\\\\").replace('"', "\\\"");
                part.push(Token {
                    class: Class::Quoted,
                    text: format!("\"{text}\"").into(),
                    ..token.clone()
                });
                body.next();
            } else if let Some(argument) = argument(token) {
                match pastes || body.peek().is_some_and(|next| next.is("##")) {
                    true => part.extend_from_slice(argument),
                    false => self.expand(argument, depth + 1, &mut part)?,
                }
            } else {
                part.push(token.clone());
            }
            if std::mem::take(&mut pastes)
                && !part.is_empty()
                && let Some(left) = out.pop()
            {
                let joined = lexer::tokens(&call.place.file, &format!("{}{}", left.text, part[0].text))?;
                part.splice(..1, joined);
            }
            for mut token in part {
                token.place = call.place.clone();
                self.charge(&token)?;
                out.push(token);
            }
        }
        Ok(out)
    }
}

/// Takes the arguments of a call, from its `(` to its `)`.
fn arguments<'t>(call: &Token, tokens: &mut &'t [Token], count: usize) -> Result<Vec<&'t [Token]>> {
    let (all, mut arguments, mut start, mut depth) = (*tokens, Vec::new(), 1, 0);
    for (index, token) in all.iter().enumerate() {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        if depth == 0 || depth == 1 && token.is(",") {
            arguments.push(&all[start..index]);
            start = index + 1;
        }
        if depth == 0 {
            *tokens = &all[start..];
            if arguments.len() != count && !(count == 0 && index == 1) {
                return Err(call.place.error(format!("the macro {} takes {count} arguments", call.text)));
            }
            return Ok(arguments);
        }
    }
    Err(call.place.error(format!("the arguments of the macro {} have no `)`", call.text)))
}
