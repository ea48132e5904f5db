//! Borrowing Rust's and `ndarray`'s containers as views, without a copy.

use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension};

use super::{Array, Element, Geometry, Strided, View, ViewMut};
use crate::Argument;

/// Converts each source to the view, and through that to an [`Argument`].
macro_rules! borrow_as {
    ($view:ident: $([$($generics:tt)*] |$name:ident: $source:ty| $body:expr;)*) => {$(
        impl<'a, $($generics)*> From<$source> for $view<'a> {
            #[inline]
            fn from($name: $source) -> Self {
                $body
            }
        }

        impl<'a, $($generics)*> From<$source> for Argument<'a> {
            #[inline]
            fn from(source: $source) -> Self {
                $view::from(source).into()
            }
        }
    )*};
}

borrow_as! { View:
    [T: Element] |data: &'a [T]| {
        // SAFETY: these are the slice's elements, shared for `'a`.
        unsafe { View::from_strided(vector(data.as_ptr(), data.len())) }
    };
    [T: Element] |data: &'a Vec<T>| data[..].into();
    [T: Element, const N: usize] |data: &'a [T; N]| data[..].into();
    [T: Element, D: Dimension] |array: ArrayView<'a, T, D>| {
        // SAFETY: these are the view's elements, shared for `'a`.
        unsafe { View::from_strided(of_ndarray(array.as_ptr(), &array)) }
    };
    [T: Element, D: Dimension] |array: &'a ArrayRef<T, D>| array.view().into();
    [T: Element, S: Data<Elem = T>, D: Dimension] |array: &'a ArrayBase<S, D>| array.view().into();
    [] |array: &'a Array| array.view();
    [] |view: &'a View<'_>| view.clone();
}

borrow_as! { ViewMut:
    [T: Element] |data: &'a mut [T]| {
        // SAFETY: these are the slice's elements, ours alone for `'a`.
        unsafe { ViewMut::from_strided(vector(data.as_mut_ptr(), data.len())) }
    };
    [T: Element] |element: &'a mut T| {
        let first = std::ptr::from_mut(element).cast();
        // SAFETY: this is the one element, ours alone for `'a`.
        unsafe { ViewMut::from_strided(Strided { first, geometry: Geometry::scalar(T::TYPE) }) }
    };
    [T: Element] |data: &'a mut Vec<T>| data.as_mut_slice().into();
    [T: Element, const N: usize] |data: &'a mut [T; N]| data.as_mut_slice().into();
    [T: Element, D: Dimension] |array: ArrayViewMut<'a, T, D>| {
        let mut array = array;
        // SAFETY: a mutable `ndarray` view's elements are distinct, and ours alone for `'a`.
        unsafe { ViewMut::from_strided(of_ndarray(array.as_mut_ptr(), &array)) }
    };
    [T: Element, D: Dimension] |array: &'a mut ArrayRef<T, D>| array.view_mut().into();
    [T: Element, S: DataMut<Elem = T>, D: Dimension] |array: &'a mut ArrayBase<S, D>| {
        array.view_mut().into()
    };
    [] |array: &'a mut Array| array.view_mut();
    [] |view: &'a mut ViewMut<'_>| view.view_mut();
}

#[inline]
fn vector<T: Element>(first: *const T, length: usize) -> Strided {
    Strided { first: first.cast_mut().cast(), geometry: Geometry::vector(T::TYPE, length) }
}

#[inline]
fn of_ndarray<T: Element, D: Dimension>(first: *const T, array: &ArrayRef<T, D>) -> Strided {
    let geometry = Geometry::of_existing(T::TYPE, array.shape(), array.strides());
    Strided { first: first.cast_mut().cast(), geometry }
}
