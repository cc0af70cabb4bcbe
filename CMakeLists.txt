# The developer's build, through cmake-js: warnings as errors, sanitizers, the C++ tests, and
# compile_commands.json. What is shipped is built from binding.gyp, out of the same folders.
cmake_minimum_required(VERSION 3.18)
project(gpu_native CXX)

set(SANITIZE "" CACHE STRING "The value of -fsanitize")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_DEBUG "-O1 -g1")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
find_package(GTest REQUIRED)

include_directories(native)
add_compile_options(-Wall -Wextra -Wconversion -Wnon-virtual-dtor -Werror)
link_libraries(Threads::Threads ${CMAKE_DL_LIBS})
if(SANITIZE)
  add_compile_options(-fsanitize=${SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${SANITIZE})
endif()

file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS native/core/*.cc native/sources/*.cc)
file(GLOB_RECURSE replay_sources CONFIGURE_DEPENDS native/replay/*.cc)
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS test/native/*.cc)
file(GLOB_RECURSE double_sources CONFIGURE_DEPENDS test/doubles/*.cc test/gpu/*.cc bench/*.cc)

add_library(engine OBJECT ${engine_sources})

add_library(gpu_native MODULE native/addon.cc)
target_include_directories(gpu_native SYSTEM PRIVATE ${CMAKE_JS_INC})
target_compile_definitions(gpu_native PRIVATE
  NAPI_VERSION=8
  NODE_ADDON_API_CPP_EXCEPTIONS
  NODE_ADDON_API_CPP_EXCEPTIONS_ALL
  NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
target_link_libraries(gpu_native PRIVATE engine)
set_target_properties(gpu_native PROPERTIES SUFFIX .node)

add_library(nvml_replay MODULE ${replay_sources})
set_target_properties(gpu_native nvml_replay PROPERTIES PREFIX "" LINK_FLAGS -Wl,-z,nodelete)

add_executable(native_tests ${test_sources})
target_compile_definitions(native_tests PRIVATE REPLAY_LIBRARY="$<TARGET_FILE:nvml_replay>")
target_link_libraries(native_tests PRIVATE engine GTest::gtest_main)
add_dependencies(native_tests nvml_replay)

# The tests and benchmarks that use these build them too; here they get the warnings.
add_library(doubles OBJECT ${double_sources})
target_include_directories(doubles SYSTEM PRIVATE ${CMAKE_JS_INC})
