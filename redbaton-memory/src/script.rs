//! The Lua host: `redis.call`, `redis.pcall`, and Redis's rules for converting values.

use std::collections::BTreeMap;
use std::sync::Arc;

use mlua::{BString, Function, Lua, Value, Variadic};
use parking_lot::Mutex;

use crate::pack;
use crate::resp::Reply;
use crate::store::Store;

pub(crate) struct Scripts {
    lua: Lua,
    loaded: BTreeMap<Vec<u8>, Function>,
}

struct Compiled {
    digest: String,
    bytecode: Vec<u8>,
}

impl Scripts {
    pub(crate) fn new(store: &Arc<Mutex<Store>>) -> mlua::Result<Self> {
        let lua = Lua::new();
        let redis = lua.create_table()?;
        for (name, raises) in [("call", true), ("pcall", false)] {
            let store = Arc::clone(store);
            let call = move |lua: &Lua, (name, args): (BString, Variadic<BString>)| {
                let args: Vec<_> = args.into_iter().map(Vec::from).collect();
                match store.lock().call(&name, &args) {
                    Reply::Error(text) if raises => Err(mlua::Error::runtime(text)),
                    reply => to_lua(lua, reply),
                }
            };
            redis.set(name, lua.create_function(call)?)?;
        }
        lua.globals().set("redis", redis)?;
        lua.globals().set("struct", pack::library(&lua)?)?;
        Ok(Self { lua, loaded: BTreeMap::new() })
    }

    pub(crate) fn load(&mut self, source: &[u8]) -> Reply {
        let mut load = || {
            let Compiled { digest, bytecode } = &*self.compile(source)?;
            if !self.loaded.contains_key(digest.as_bytes()) {
                self.loaded.insert(digest.clone().into(), self.lua.load(bytecode).into_function()?);
            }
            mlua::Result::Ok(Reply::text(digest))
        };
        load().unwrap_or_else(|error| Reply::Error(format!("ERR {error}")))
    }

    /// Compiling takes longer than many a test, so all servers share the result.
    fn compile(&self, source: &[u8]) -> mlua::Result<Arc<Compiled>> {
        static COMPILED: Mutex<BTreeMap<Vec<u8>, Arc<Compiled>>> = Mutex::new(BTreeMap::new());
        let mut all = COMPILED.lock();
        if !all.contains_key(source) {
            let digest = sha1_smol::Sha1::from(source).digest().to_string();
            let bytecode = self.lua.load(source).set_name("script").into_function()?.dump(false);
            all.insert(source.to_vec(), Arc::new(Compiled { digest, bytecode }));
        }
        Ok(Arc::clone(&all[source]))
    }

    pub(crate) fn flush(&mut self) {
        self.loaded.clear();
    }

    pub(crate) fn run(&self, digest: &[u8], key: &[u8], args: &[Vec<u8>]) -> Reply {
        let Some(script) = self.loaded.get(digest) else {
            return Reply::Error("NOSCRIPT No matching script".to_owned());
        };
        let run = || {
            let args: Vec<_> = args.iter().map(|arg| BString::from(&arg[..])).collect();
            self.lua.globals().set("KEYS", [BString::from(key)])?;
            self.lua.globals().set("ARGV", args)?;
            from_lua(script.call(())?)
        };
        run().unwrap_or_else(|error| Reply::Error(format!("ERR {error}")))
    }
}

fn to_lua(lua: &Lua, reply: Reply) -> mlua::Result<Value> {
    Ok(match reply {
        Reply::Null => Value::Boolean(false),
        Reply::Integer(number) => Value::Number(number as f64),
        Reply::Text(text) => Value::String(lua.create_string(text)?),
        Reply::Error(text) => Value::Table(lua.create_table_from([("err", text)])?),
        Reply::Array(items) | Reply::Push(items) => {
            let items = items.into_iter().map(|item| to_lua(lua, item));
            Value::Table(lua.create_sequence_from(items.collect::<mlua::Result<Vec<_>>>()?)?)
        }
    })
}

fn from_lua(value: Value) -> mlua::Result<Reply> {
    Ok(match value {
        Value::Integer(number) => Reply::Integer(number),
        Value::String(text) => Reply::text(text.as_bytes()),
        Value::Table(table) => match table.get("err")? {
            Some(text) => Reply::Error(text),
            None => {
                let items = table.sequence_values().map(|item| from_lua(item?));
                Reply::Array(items.collect::<mlua::Result<_>>()?)
            }
        },
        _ => Reply::Null,
    })
}
