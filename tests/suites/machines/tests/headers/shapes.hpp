// The C types that each `Shape` of a declaration may stand for.

#include <cstddef>
#include <type_traits>

namespace shape {

struct Void {
  template <class T> static constexpr bool fits = std::is_void_v<T>;
};

template <std::size_t Bytes> struct Integer {
  template <class T> static constexpr bool check() {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) return sizeof(T) == Bytes;
    return false;
  }
  template <class T> static constexpr bool fits = check<T>();
};

template <std::size_t Bytes> struct Float {
  template <class T>
  static constexpr bool fits = std::is_same_v<T, std::conditional_t<Bytes == 4, float, double>>;
};

template <class Named> struct Struct {
  template <class T> static constexpr bool fits = std::is_same_v<T, Named>;
};

template <class To> struct Pointer {
  template <class T>
  static constexpr bool fits =
      std::is_pointer_v<T> && To::template fits<std::remove_cv_t<std::remove_pointer_t<T>>>;
};

// What lies behind a pointer that simt never follows.
struct Hidden {
  template <class T>
  static constexpr bool fits = std::is_void_v<T> || std::is_class_v<T> || std::is_function_v<T>;
};

using Opaque = Pointer<Hidden>;

struct Address {
  template <class T> static constexpr bool fits = Pointer<Void>::fits<T> || Integer<8>::fits<T>;
};

template <class Returns, class... Params> struct Function {
  template <class R, class... P> static constexpr bool check(R (*)(P...)) {
    if constexpr (sizeof...(P) == sizeof...(Params))
      return Returns::template fits<R> && (Params::template fits<P> && ...);
    return false;
  }
  template <class T> static constexpr bool fits = check(static_cast<T*>(nullptr));
};

}  // namespace shape
