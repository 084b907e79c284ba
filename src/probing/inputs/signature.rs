//! The configuration for a function that has none, from the types of its arguments.

use quote::ToTokens;
use syn::{FnArg, GenericArgument, Pat, PathArguments};
use toml::{Table, Value, toml};

use super::library::{self, PublicFunction};
use crate::error::{Error, Result};
use crate::llvm::symbol;
use crate::model::operation::{Domain, Type};
use crate::probing::driver;
use crate::text;
use crate::toolchain::workspace::Workspace;

const MOST_ITEMS: i64 = 8;

/// The text of a `covrel.toml` with a scope and an operation, both named `wanted`, that call the
/// function whose path ends so. `None` if no library of the workspace has one.
pub fn configuration(workspace: &Workspace, wanted: &str) -> Result<Option<String>> {
    let targets = workspace.members().iter().filter_map(|member| {
        let name = driver::library(member)?;
        let target = member.targets.iter().find(|target| target.is_lib() || target.is_rlib())?;
        Some(library::functions(&name, &target.src_path))
    });
    let is_wanted = |function: &PublicFunction| {
        symbol::is_named(&function.path, wanted) || symbol::is_named(&function.defined_as, wanted)
    };
    let mut found: Vec<_> = targets.flatten().filter(is_wanted).collect();
    found.dedup_by(|a, b| a.path == b.path);
    match &found[..] {
        [] => Ok(None),
        [function] => written(function, wanted).map(Some),
        _ => {
            Err(Error::usage(format!("`{wanted}` names {} functions", found.len())).hint(format!(
                "name one of them:{}",
                text::some_of(found.iter().map(|function| &function.path))
            )))
        }
    }
}

fn written(function: &PublicFunction, name: &str) -> Result<String> {
    let mut inputs = String::new();
    let mut arguments = Vec::new();
    for (number, argument) in (1..).zip(&function.signature.inputs) {
        let typed = if let FnArg::Typed(typed) = argument { Some(typed) } else { None };
        let variable = match typed.map(|typed| &*typed.pat) {
            Some(Pat::Ident(name)) => name.ident.to_string().trim_start_matches('_').to_owned(),
            _ => String::new(),
        };
        let is_free = syn::parse_str::<syn::Ident>(&variable).is_ok() && variable != "result";
        let variable =
            if is_free && !variable.contains('#') { variable } else { format!("input_{number}") };
        let Some((keys, code)) = typed.and_then(|typed| passed(&typed.ty, &variable)) else {
            let path = &function.path;
            let argument = argument.to_token_stream();
            return Err(Error::usage(format!("`{argument}` of `{path}` has no plain type")).hint(
                "describe the call under `[operations]` in covrel.toml, where an input can be a \
                 struct, an enum or `Arbitrary`",
            ));
        };
        inputs += &format!("inputs.{} = {}\n", Value::from(variable), Value::from(keys));
        arguments.push(code);
    }
    let arguments = arguments.join(", ");
    let call = if function.callee.starts_with('{') {
        format!("({})({arguments})", function.callee)
    } else {
        format!("{}({arguments})", function.callee)
    };
    let name = Value::from(name);
    let call = Value::from(call);
    Ok(format!(
        "[scopes.{name}]\noperations = [{name}]\n[operations.{name}]\ncall = {call}\n{inputs}"
    ))
}

/// The keys of the input for an argument, and the code that passes it.
fn passed(ty: &syn::Type, variable: &str) -> Option<(Table, String)> {
    match ty {
        syn::Type::Reference(to) if to.mutability.is_some() => {
            Some((keys(&to.elem)?, format!("&mut {variable}.clone()")))
        }
        syn::Type::Reference(to) => Some((keys(&to.elem)?, format!("&{variable}"))),
        _ => match named(ty)? {
            (name, Some(syn::Type::Reference(to)))
                if name == "Option" && to.mutability.is_none() =>
            {
                let item = keys(&to.elem)?;
                let is_unsized = named(&to.elem).is_none_or(|(name, _)| name == "str");
                let how = if is_unsized { "as_deref" } else { "as_ref" };
                Some((toml! { type = "option" item = item }, format!("{variable}.{how}()")))
            }
            _ => Some((keys(ty)?, variable.to_owned())),
        },
    }
}

fn keys(ty: &syn::Type) -> Option<Table> {
    let max_len = Domain::USUAL_LEN as i64;
    let (name, item) = match ty {
        syn::Type::Slice(slice) => ("Vec".to_owned(), Some(&*slice.elem)),
        _ => named(ty)?,
    };
    let item = match item {
        Some(item) => keys(item)?,
        None if name == "str" || name == "String" => {
            return Some(toml! { type = "str" max_len = max_len });
        }
        None => {
            let is_plain = name != "bytes" && Type::ALL.iter().any(|ty| ty.name() == name);
            return is_plain.then(|| toml! { type = name });
        }
    };
    match &*name {
        "Vec" if item["type"].as_str() == Some("u8") => {
            Some(toml! { type = "bytes" max_len = max_len })
        }
        "Vec" => Some(toml! { type = "list" max_len = MOST_ITEMS item = item }),
        "Option" => Some(toml! { type = "option" item = item }),
        _ => None,
    }
}

/// The last name in a type's path, and its first argument.
fn named(ty: &syn::Type) -> Option<(String, Option<&syn::Type>)> {
    let syn::Type::Path(path) = ty else { return None };
    let last = path.path.segments.last()?;
    let argument = match &last.arguments {
        PathArguments::AngleBracketed(generics) => match generics.args.first()? {
            GenericArgument::Type(ty) => Some(ty),
            _ => return None,
        },
        _ => None,
    };
    Some((last.ident.to_string(), argument))
}
