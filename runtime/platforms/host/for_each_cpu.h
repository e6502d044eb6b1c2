// For the hand-written inner loops of the CPU's libraries.
#pragma once

// Compiles a function for each width of vectors. The choice is made when the library is loaded,
// which would be before a sanitizer's start.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define FERRY_FOR_EACH_CPU \
  __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FERRY_FOR_EACH_CPU
#endif
