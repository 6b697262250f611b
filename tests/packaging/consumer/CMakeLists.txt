# A user's project. It fetches tapegrad if REPOSITORY is set, and otherwise finds an install.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(tapegrad GIT_REPOSITORY "${REPOSITORY}" GIT_TAG "${COMMIT}" SOURCE_DIR "${CHECKOUT}")
  FetchContent_MakeAvailable(tapegrad)
else()
  find_package(tapegrad 0.1 CONFIG REQUIRED)
endif()

add_executable(train train.cpp)
target_link_libraries(train PRIVATE tapegrad::tapegrad)
