//! A value of any type, made from the list of types.

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("WRONGTYPE Operation against a key holding the wrong kind of value")]
pub struct WrongType;

/// Declares `Type`, `Value`, `ValueRef` and `Typed` for a list of `Name(its form)`.
macro_rules! value_types {
    ($($name:ident($form:ty),)+) => {
        use triomphe::Arc;

        use crate::codec::{self, Input, Output};
        use crate::config::Packing;
        use crate::memory::SharedBytes;

        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
        pub enum Type {
            $($name,)+
        }

        #[derive(Clone)]
        pub enum Value {
            Packed(Type, SharedBytes),
            $($name(Arc<<$form as ValueType>::Large>),)+
        }

        #[derive(Clone, Copy)]
        pub enum ValueRef<'a> {
            Packed(Type, &'a [u8]),
            $($name(&'a <$form as ValueType>::Large),)+
        }

        /// A type's way into and out of [`Value`].
        pub trait Typed: ValueType + Default + Into<Value> + TryFrom<Value, Error = WrongType> {
            const TYPE: Type;

            fn of(value: ValueRef<'_>) -> Result<View<'_, Self::Large>, WrongType>;

            fn as_view(&self) -> View<'_, Self::Large>;
        }

        $(
            impl Typed for $form {
                const TYPE: Type = Type::$name;

                #[inline(always)]
                fn of(value: ValueRef<'_>) -> Result<View<'_, <$form as ValueType>::Large>, WrongType> {
                    match value {
                        ValueRef::Packed(Type::$name, bytes) => Ok(View::Packed(bytes)),
                        ValueRef::$name(large) => Ok(View::Large(large)),
                        _ => Err(WrongType),
                    }
                }

                #[inline(always)]
                fn as_view(&self) -> View<'_, <$form as ValueType>::Large> {
                    self.view()
                }
            }

            impl From<$form> for Value {
                #[inline(always)]
                fn from(form: $form) -> Self {
                    match form {
                        Form::Packed(bytes) => Self::Packed(Type::$name, bytes),
                        Form::Large(large) => Self::$name(large),
                    }
                }
            }

            impl TryFrom<Value> for $form {
                type Error = WrongType;

                #[inline(always)]
                fn try_from(value: Value) -> Result<Self, WrongType> {
                    match value {
                        Value::Packed(Type::$name, bytes) => Ok(Form::Packed(bytes)),
                        Value::$name(large) => Ok(Form::Large(large)),
                        _ => Err(WrongType),
                    }
                }
            }
        )+

        impl Type {
            pub const ALL: [Self; [$(Self::$name),+].len()] = [$(Self::$name),+];

            pub fn name(self) -> &'static str {
                [$(<$form>::NAME),+][self as usize]
            }

            pub fn plural(self) -> &'static str {
                [$(<$form>::PLURAL),+][self as usize]
            }

            pub fn compact_version(self) -> u32 {
                [$(<$form>::COMPACT_VERSION),+][self as usize]
            }

            pub fn may_be_empty(self) -> bool {
                [$(<$form>::MAY_BE_EMPTY),+][self as usize]
            }
        }

        impl Value {
            #[inline(always)]
            pub fn view(&self) -> ValueRef<'_> {
                match self {
                    Self::Packed(kind, bytes) => ValueRef::Packed(*kind, bytes),
                    $(Self::$name(large) => ValueRef::$name(large),)+
                }
            }

            pub fn heap_bytes(&self) -> usize {
                match self {
                    Self::Packed(_, bytes) => bytes.heap_bytes(),
                    $(Self::$name(large) => size_of_val(&**large) + <$form as ValueType>::heap_bytes(large),)+
                }
            }

            /// Fetches the start of it, without waiting for any of it.
            #[inline(always)]
            pub fn prefetch(&self) {
                match self {
                    Self::Packed(_, bytes) => bytes.prefetch(240),
                    $(Self::$name(large) => {
                        crate::memory::prefetch(Arc::as_ptr(large));
                        crate::memory::prefetch(Arc::as_ptr(large).wrapping_byte_add(64));
                    })+
                }
            }

            /// About how many allocations freeing it takes.
            #[inline]
            pub fn allocations(&self) -> usize {
                match self {
                    Self::Packed(..) => 1,
                    $(Self::$name(large) => <$form>::allocations(large),)+
                }
            }

            /// Reads nothing, and returns `None`, if the byte announces no type of ours.
            pub fn read(rdb_type: u8, input: &mut Input, packing: Packing) -> codec::Result<Option<Self>> {
                $(
                    if let Some(form) = <$form as ValueType>::read(rdb_type, input, packing)? {
                        return Ok(Some(form.into()));
                    }
                )+
                Ok(None)
            }

            pub fn expire_parts(&mut self, now: i64, limit: usize) -> ExpiredParts {
                let value = std::mem::take(self);
                match value.view().kind() {
                    $(Type::$name => {
                        let mut form = <$form>::try_from(value).expect("it is of this type");
                        let expired = form.expire_parts(now, limit);
                        *self = form.into();
                        expired
                    })+
                }
            }
        }

        /// Evaluates an expression with `$type` as the value's type, and `$view` as its view.
        macro_rules! with_type {
            ($value:expr, |$type:ident, $view:ident| $expression:expr) => {
                match $value {
                    $(ValueRef::Packed(Type::$name, bytes) => {
                        type $type = $form;
                        let $view = View::Packed(bytes);
                        $expression
                    }
                    ValueRef::$name(large) => {
                        type $type = $form;
                        let $view = View::Large(large);
                        $expression
                    })+
                }
            };
        }

        impl ValueRef<'_> {
            #[inline(always)]
            pub fn kind(self) -> Type {
                match self {
                    Self::Packed(kind, _) => kind,
                    $(Self::$name(_) => Type::$name,)+
                }
            }

            #[inline]
            pub fn len(self) -> usize {
                with_type!(self, |T, view| <T as ValueType>::len(view))
            }

            pub fn encoding(self) -> &'static str {
                with_type!(self, |T, view| T::encoding(view))
            }

            pub fn rdb_version(self) -> u32 {
                with_type!(self, |T, view| T::rdb_version(view))
            }

            pub fn rdb_type(self, output: &Output) -> u8 {
                with_type!(self, |T, view| T::rdb_type(view, output))
            }

            pub fn write(self, output: &mut Output) -> std::io::Result<()> {
                with_type!(self, |T, view| <T as ValueType>::write(view, output))
            }

            pub fn rebuild(self, key: &[u8], emit: Emit) {
                with_type!(self, |T, view| T::rebuild(view, key, emit))
            }

            #[inline]
            pub fn next_deadline(self) -> Option<i64> {
                with_type!(self, |T, view| T::next_deadline(view))
            }

            #[inline]
            pub fn statistic(self) -> usize {
                with_type!(self, |T, view| T::statistic(view))
            }

            /// Whether a key cannot hold it.
            pub fn is_void(self) -> bool {
                !self.kind().may_be_empty() && self.len() == 0
            }
        }

        impl Default for Value {
            #[inline(always)]
            fn default() -> Self {
                Self::Packed(Type::ALL[0], SharedBytes::new())
            }
        }

        impl crate::table::Outside for Value {
            const HAS_USAGE: bool = true;

            fn from_bytes(kind: u8, bytes: &[u8]) -> Self {
                Self::Packed(Type::ALL[usize::from(kind)], bytes.into())
            }

            fn heap_bytes(&self) -> usize {
                self.heap_bytes()
            }

            fn defragment(&mut self, round: usize) -> bool {
                match self {
                    Self::Packed(_, bytes) => {
                        if round == 0 {
                            bytes.defragment();
                        }
                        false
                    }
                    $(Self::$name(large) => {
                        let allocations = crate::memory::moved_in_round(round);
                        Arc::get_mut(large).is_some_and(|large| <$form as ValueType>::defragment(large, allocations))
                    })+
                }
            }
        }
    };
}

pub(super) use value_types;
