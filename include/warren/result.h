#pragma once

#include <cerrno>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

namespace warren {

// What went wrong: an errno for applications and a sentence for people.
struct Error {
  int errnum = EIO;
  std::string message;
};

// "CONTEXT: No such file or directory".
Error system_error(int errnum, std::string_view context);

// Carries an Error out of straight-line code. `attempt` turns it back into a Result, and no
// Failure crosses a thread, a callback or the FUSE edge.
class Failure : public std::exception {
 public:
  explicit Failure(Error error) : error_(std::move(error)) {}
  const Error& error() const { return error_; }
  int errnum() const { return error_.errnum; }
  const char* what() const noexcept override { return error_.message.c_str(); }

 private:
  Error error_;
};

[[noreturn]] void fail(int errnum, std::string message = {});

inline void require(bool condition, int errnum) {
  if (!condition) fail(errnum);
}

// Passes a system call's result through, or throws its errno.
template <class T>
T check(T result, std::string_view context) {
  if (result < 0) throw Failure(system_error(errno, context));
  return result;
}

template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::move(value)) {}      // NOLINT(google-explicit-constructor)
  Result(Error error) : state_(std::move(error)) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<T>(state_); }
  const T& operator*() const { return std::get<T>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Error& error() const { return std::get<Error>(state_); }
  T or_throw() && {
    if (!*this) throw Failure(error());
    return std::move(**this);
  }

 private:
  std::variant<T, Error> state_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return !error_; }
  const Error& error() const { return *error_; }
  void or_throw() const {
    if (error_) throw Failure(*error_);
  }

 private:
  std::optional<Error> error_;
};

template <class Action>
Result<std::invoke_result_t<Action>> attempt(Action&& action) {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<Action>>) {
      action();
      return {};
    } else {
      return action();
    }
  } catch (const Failure& failure) {
    return failure.error();
  }
}

}  // namespace warren
