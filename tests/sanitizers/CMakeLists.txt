# scripts/sanitize and scripts/fuzz set these options.
set(WARREN_SANITIZE "" CACHE STRING "Sanitizers for warren: address,undefined or thread")
option(WARREN_FUZZ "Build libFuzzer programs; implies address,undefined (needs clang)" OFF)

set(sanitizers ${WARREN_SANITIZE})
if(WARREN_FUZZ)
  set(sanitizers address,undefined,fuzzer-no-link)
endif()
if(sanitizers)
  # Every other part of warren links to this one, and so inherits the flags. The programs that
  # only drive bin/warren do not.
  target_compile_options(warren_messages
    PUBLIC -fsanitize=${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_compile_definitions(warren_messages PUBLIC _GLIBCXX_ASSERTIONS)
  target_link_options(warren_messages PUBLIC -fsanitize=${sanitizers})
endif()
