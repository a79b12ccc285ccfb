//! The values on one Lua stack.

use std::ops::RangeInclusive;

use super::*;

impl<'a, H: Host> Lua<'a, H> {
    #[inline(always)]
    pub fn host(&self) -> &'a H {
        &self.shared.host
    }

    #[inline]
    pub fn used_memory(&self) -> usize {
        self.shared.memory.used.get()
    }

    pub fn limit_memory(&mut self, limit: usize) {
        self.shared.memory.limit.set(if limit == 0 {
            isize::MAX as usize
        } else {
            limit
        });
    }

    /// Checks that Lua may take so many more bytes.
    #[inline]
    pub fn check_memory(&self, extra: usize) -> LuaResult<()> {
        if self.used_memory().saturating_add(extra) > self.shared.memory.limit.get() {
            return Err(LuaError::Plain("not enough memory".into()));
        }
        Ok(())
    }

    pub fn collect_garbage(&mut self) {
        ffi!(self.lua_gc(ffi::LUA_GCCOLLECT, 0));
    }

    #[inline(always)]
    pub fn top(&self) -> i32 {
        ffi!(self.lua_gettop())
    }

    /// Makes room for so many more values, if the stack may be that high.
    #[inline(always)]
    pub fn reserve(&mut self, count: usize) -> bool {
        let count = c_int::try_from(count)
            .unwrap_or(c_int::MAX)
            .min(c_int::MAX / 2);
        let wanted = self.top() + count;
        if wanted > self.room {
            if ffi!(self.lua_checkstack(count)) == 0 {
                return false;
            }
            self.room = wanted;
        }
        true
    }

    #[inline(always)]
    pub(super) fn make_room(&mut self) {
        assert!(
            self.reserve(1),
            "a native function pushed more than it had reserved"
        );
    }

    /// The index from the bottom of a value that exists.
    #[inline(always)]
    pub(super) fn slot(&self, index: i32) -> c_int {
        self.slot_if_given(index)
            .expect("there is no such value on the stack")
    }

    /// The same, or `None` for an index above the top.
    #[inline(always)]
    fn slot_if_given(&self, index: i32) -> Option<c_int> {
        let top = self.top();
        let slot = if index < 0 { top + 1 + index } else { index };
        assert!(slot >= 1, "the index is below the stack");
        (slot <= top).then_some(slot)
    }

    /// An index that may be read, unless it is far above the top. Lua itself sees that a slot which
    /// exists is empty, which spares asking for the top.
    #[inline(always)]
    fn readable(&self, index: i32) -> Option<c_int> {
        if (1..=self.room).contains(&index) {
            return Some(index);
        }
        self.slot_if_given(index)
    }

    #[inline(always)]
    pub(super) fn table(&self, index: i32) -> c_int {
        let slot = self.slot(index);
        assert!(
            ffi!(self.lua_type(slot)) == ffi::LUA_TTABLE,
            "the value is not a table"
        );
        slot
    }

    #[inline(always)]
    pub fn kind(&self, index: i32) -> Kind {
        let Some(slot) = self.readable(index) else {
            return Kind::Absent;
        };
        match ffi!(self.lua_type(slot)) {
            ffi::LUA_TNONE => Kind::Absent,
            ffi::LUA_TNIL => Kind::Nil,
            ffi::LUA_TBOOLEAN => Kind::Boolean,
            ffi::LUA_TNUMBER => Kind::Number,
            ffi::LUA_TSTRING => Kind::String,
            ffi::LUA_TTABLE => Kind::Table,
            ffi::LUA_TFUNCTION => Kind::Function,
            ffi::LUA_TTHREAD => Kind::Thread,
            _ => Kind::Null,
        }
    }

    pub fn is_true(&self, index: i32) -> bool {
        self.readable(index)
            .is_some_and(|slot| ffi!(self.lua_toboolean(slot)) != 0)
    }

    /// A number, or a string that reads as one.
    #[inline(always)]
    pub fn number(&self, index: i32) -> Option<f64> {
        let slot = self.readable(index)?;
        // Anything else reads as zero.
        let number = ffi!(self.lua_tonumber(slot));
        (number != 0.0 || ffi!(self.lua_isnumber(slot)) != 0).then_some(number)
    }

    /// A string. A number becomes one where it lies.
    #[inline]
    pub fn text(&mut self, index: i32) -> Option<&[u8]> {
        if !matches!(self.kind(index), Kind::String | Kind::Number) {
            return None;
        }
        let mut len = 0;
        let start = ffi!(self.lua_tolstring(index, &raw mut len));
        // SAFETY: the string stays on the stack while this borrow keeps the stack from changing.
        Some(unsafe { std::slice::from_raw_parts(start.cast(), len) })
    }

    /// Shows `work` a string, which is kept from the collector whatever that does to the stack.
    pub fn with_kept_text(
        &mut self,
        index: i32,
        work: impl FnOnce(&mut Self, &[u8]) -> LuaResult,
    ) -> LuaResult {
        let text: *const [u8] = self.text(index).expect("the value is a string");
        self.push_copy(index);
        let kept = self.keep();
        // SAFETY: a string never moves or changes, and the registry has this one until `work` returns.
        let mut outcome = work(self, unsafe { &*text });
        if !self.reserve(1) {
            self.pop(1);
            outcome = Err(LuaError::Located("stack overflow".into()));
        }
        self.let_go(kept);
        outcome
    }

    /// Every value on the stack, from the bottom.
    #[inline(always)]
    pub fn words(&self) -> impl Iterator<Item = Word<'_>> {
        (1..self.top() + 1).map(|slot| self.word(slot))
    }

    #[inline]
    pub fn word_at(&self, index: i32) -> Word<'_> {
        self.word(self.slot(index))
    }

    /// The value in a slot that exists.
    #[inline(always)]
    fn word(&self, slot: c_int) -> Word<'_> {
        match ffi!(self.lua_type(slot)) {
            ffi::LUA_TSTRING => {
                let mut len = 0;
                let start = ffi!(self.lua_tolstring(slot, &raw mut len));
                // SAFETY: the string stays on the stack while this borrow keeps the stack from changing.
                Word::Text(unsafe { std::slice::from_raw_parts(start.cast(), len) })
            }
            ffi::LUA_TNUMBER => Word::Number(ffi!(self.lua_tonumber(slot))),
            _ => Word::Other,
        }
    }

    /// What tells one table from another.
    pub fn identity(&self, index: i32) -> usize {
        ffi!(self.lua_topointer(self.slot(index))).addr()
    }

    #[inline]
    pub fn pop(&mut self, count: i32) {
        assert!((0..=self.top()).contains(&count));
        ffi!(self.lua_settop(-1 - count));
    }

    /// Moves the top value to `index`, in place of the one there.
    pub fn replace(&mut self, index: i32) {
        ffi!(self.lua_replace(self.slot(index)));
    }

    /// Moves the top value to `index`, under the one there.
    pub fn insert(&mut self, index: i32) {
        ffi!(self.lua_insert(self.slot(index)));
    }

    pub fn push_nil(&mut self) {
        self.make_room();
        ffi!(self.lua_pushnil());
    }

    pub fn push_null(&mut self) {
        self.make_room();
        ffi!(self.lua_pushlightuserdata(ptr::null_mut()));
    }

    pub fn push_boolean(&mut self, truth: bool) {
        self.make_room();
        ffi!(self.lua_pushboolean(truth.into()));
    }

    #[inline]
    pub fn push_number(&mut self, number: f64) {
        self.make_room();
        ffi!(self.lua_pushnumber(number));
    }

    #[inline]
    pub fn push_text(&mut self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        self.make_room();
        ffi!(self.lua_pushlstring(text.as_ptr().cast(), text.len()));
    }

    #[inline]
    pub fn push_copy(&mut self, index: i32) {
        self.make_room();
        ffi!(self.lua_pushvalue(self.slot(index)));
    }

    /// Pushes a table with room for a sequence of `len`.
    #[inline]
    pub fn push_table(&mut self, len: usize) {
        self.make_room();
        ffi!(self.lua_createtable(len.min(1 << 24) as c_int, 0));
    }

    /// Pushes a sequence of strings.
    #[inline]
    pub fn push_texts<'t>(&mut self, texts: impl ExactSizeIterator<Item = &'t [u8]>) {
        self.push_table(texts.len());
        self.set_texts(texts);
    }

    /// Puts strings in the table on top, from its first index on.
    #[inline]
    pub fn set_texts<'t>(&mut self, texts: impl Iterator<Item = &'t [u8]>) {
        let table = self.table(-1);
        self.make_room();
        for (index, text) in (1..c_int::MAX).zip(texts) {
            ffi!(self.lua_pushlstring(text.as_ptr().cast(), text.len()));
            ffi!(self.lua_rawseti_(table, index));
        }
    }

    pub fn push_globals(&mut self) {
        self.make_room();
        ffi!(self.lua_pushvalue(ffi::LUA_GLOBALSINDEX));
    }

    /// Replaces the top value with a function that has it as its upvalue.
    pub fn push_closure(&mut self, native: Native<H>) {
        self.slot(-1);
        self.make_room();
        ffi!(self.lua_pushlightuserdata(native as *mut c_void));
        ffi!(self.lua_pushcclosure(trampoline::<H>, 2));
    }

    pub fn push_upvalue(&mut self) {
        self.make_room();
        let mut frame = self.frame(0).expect("a native function is running");
        ffi!(self.lua_getinfo(c"f".as_ptr(), &raw mut frame));
        self.make_room();
        assert!(!ffi!(self.lua_getupvalue(-1, 1)).is_null());
        self.replace(-2);
    }

    /// Pops a value, and keeps it from being collected.
    pub fn keep(&mut self) -> Kept {
        self.slot(-1);
        self.make_room();
        Kept(ffi!(self.luaL_ref(ffi::LUA_REGISTRYINDEX)))
    }

    #[inline]
    pub fn push_kept(&mut self, kept: Kept) {
        self.make_room();
        ffi!(self.lua_rawgeti_(ffi::LUA_REGISTRYINDEX, kept.0));
    }

    pub fn let_go(&mut self, kept: Kept) {
        self.make_room();
        ffi!(self.luaL_unref(ffi::LUA_REGISTRYINDEX, kept.0));
    }

    /// Replaces the key on top with its value in a table.
    #[inline]
    pub fn get(&mut self, table: i32) -> Kind {
        ffi!(self.lua_rawget_(self.table(table)));
        self.kind(-1)
    }

    #[inline]
    pub fn get_index(&mut self, table: i32, index: i32) -> Kind {
        let table = self.table(table);
        if index == i32::MIN {
            // Lua's own arithmetic on this index overflows.
            self.push_number(index.into());
            return self.get(table);
        }
        self.make_room();
        ffi!(self.lua_rawgeti_(table, index));
        self.kind(-1)
    }

    /// Pops a value and the key under it into a table.
    #[inline]
    pub fn set(&mut self, table: i32) -> LuaResult<()> {
        match self.kind(-2) {
            Kind::Nil => return Err(LuaError::Plain("table index is nil".into())),
            Kind::Number if self.number(-2).is_some_and(f64::is_nan) => {
                return Err(LuaError::Plain("table index is NaN".into()));
            }
            _ => ffi!(self.lua_rawset(self.table(table))),
        }
        Ok(())
    }

    /// Pops a value into a table.
    #[inline]
    pub fn set_index(&mut self, table: i32, index: usize) {
        ffi!(self.lua_rawseti_(self.table(table), index.min(c_int::MAX as usize) as c_int));
    }

    pub fn get_field(&mut self, table: i32, name: &str) -> Kind {
        let table = self.table(table);
        self.push_text(name);
        self.get(table)
    }

    /// Pops a value into a table.
    pub fn set_field(&mut self, table: i32, name: &str) {
        let table = self.table(table);
        self.push_text(name);
        self.insert(-2);
        ffi!(self.lua_rawset(table));
    }

    pub fn len(&self, table: i32) -> usize {
        ffi!(self.lua_objlen(self.table(table)))
    }

    /// How many values come before a table's first nil.
    pub fn len_to_nil(&mut self, table: i32) -> i32 {
        let table = self.table(table);
        self.make_room();
        let is_present = |&index: &i32| {
            ffi!(self.lua_rawgeti_(table, index));
            let kind = ffi!(self.lua_type(-1));
            ffi!(self.lua_settop(-2));
            kind != ffi::LUA_TNIL
        };
        (1..i32::MAX).take_while(is_present).count() as i32
    }

    /// Offers `take` a table's values at some positive indexes, and returns the first of those that it refuses.
    #[inline]
    pub fn take_words(
        &mut self,
        table: i32,
        indexes: &mut RangeInclusive<i32>,
        mut take: impl FnMut(Word) -> LuaResult<bool>,
    ) -> LuaResult<Option<i32>> {
        assert!(*indexes.start() > 0);
        let table = self.table(table);
        self.make_room();
        for index in indexes {
            ffi!(self.lua_rawgeti_(table, index));
            let outcome = take(self.word(-1));
            ffi!(self.lua_settop(-2));
            if !outcome? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// Shows `visit` each key and value of a table, on top of the stack. It may change neither the
    /// key nor the table.
    #[inline]
    pub fn for_each_pair(
        &mut self,
        table: i32,
        mut visit: impl FnMut(&mut Self) -> LuaResult<()>,
    ) -> LuaResult<()> {
        self.all_pairs(table, |lua| visit(lua).map(|()| true))?;
        Ok(())
    }

    /// The same for as long as `holds` does, and says whether that was to the end.
    #[inline]
    pub fn all_pairs(
        &mut self,
        table: i32,
        mut holds: impl FnMut(&mut Self) -> LuaResult<bool>,
    ) -> LuaResult<bool> {
        let table = self.table(table);
        self.push_nil();
        let key = self.top();
        self.make_room();
        while ffi!(self.lua_next(table)) != 0 {
            let goes_on = holds(self)?;
            self.pop(self.top() - key);
            if !goes_on {
                self.pop(1);
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Pushes a value's metatable, if it has one.
    pub fn push_metatable(&mut self, index: i32) -> bool {
        self.make_room();
        ffi!(self.lua_getmetatable(self.slot(index))) != 0
    }

    /// Pops a table, and makes it another's metatable.
    pub fn set_metatable(&mut self, table: i32) {
        self.table(-1);
        ffi!(self.lua_setmetatable(self.table(table)));
    }
}
