//! The part of Redis's `struct` library that redbaton uses: big-endian `B`, `I<n>` and `c<n>`.

use mlua::{BString, FromLua, Lua, Table, Value, Variadic};

pub(crate) fn library(lua: &Lua) -> mlua::Result<Table> {
    let (pack, unpack) = (lua.create_function(pack)?, lua.create_function(unpack)?);
    lua.create_table_from([("pack", pack), ("unpack", unpack)])
}

enum Item {
    Number(usize),
    Text(usize),
}

fn items(format: &str) -> impl Iterator<Item = mlua::Result<Item>> {
    format.trim_start_matches('>').split_whitespace().map(|word| {
        match (&word[..1], word[1..].parse()) {
            ("B", _) => Ok(Item::Number(1)),
            ("I", Ok(size @ 1..=8)) => Ok(Item::Number(size)),
            ("c", Ok(size)) => Ok(Item::Text(size)),
            _ => Err(mlua::Error::runtime(format!("unknown struct format {word}"))),
        }
    })
}

fn pack(lua: &Lua, (format, values): (String, Variadic<Value>)) -> mlua::Result<BString> {
    let mut values = values.into_iter();
    let mut packed = Vec::new();
    for item in items(&format) {
        let value = values.next().unwrap_or(Value::Nil);
        match item? {
            Item::Number(size) => {
                // Redis would truncate in silence; failing here lets tests see the overflow.
                let bytes = u64::from_lua(value, lua)?.to_be_bytes();
                let (excess, kept) = bytes.split_at(8 - size);
                if excess.iter().any(|&byte| byte != 0) {
                    return Err(mlua::Error::runtime(format!("overflow in {format}")));
                }
                packed.extend(kept);
            }
            Item::Text(size) => packed.extend(take(&BString::from_lua(value, lua)?, 0, size)?),
        }
    }
    Ok(packed.into())
}

fn unpack(
    lua: &Lua,
    (format, packed, position): (String, BString, Option<usize>),
) -> mlua::Result<Variadic<Value>> {
    let mut offset = position.map_or(0, |position| position - 1);
    let mut values = Variadic::new();
    for item in items(&format) {
        let item = item?;
        let (Item::Number(size) | Item::Text(size)) = item;
        let bytes = take(&packed, offset, size)?;
        offset += size;
        values.push(match item {
            Item::Number(_) => {
                Value::Number(bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)) as f64)
            }
            Item::Text(_) => Value::String(lua.create_string(bytes)?),
        });
    }
    values.push(Value::Number((offset + 1) as f64));
    Ok(values)
}

fn take(bytes: &[u8], offset: usize, size: usize) -> mlua::Result<&[u8]> {
    bytes.get(offset..offset + size).ok_or_else(|| mlua::Error::runtime("data string too short"))
}
