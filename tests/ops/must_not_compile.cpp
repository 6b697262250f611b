// Each statement here is an error. must_not_compile.cmake compiles the file once, and checks that every one is
// reported; where the comment gives patterns, in a few lines that show them.
#include <tapegrad/ops/shaped_ops.hpp>

namespace tg = tapegrad;

void mismatches(const tg::Shaped<2, 3>& a, const tg::Shaped<4, 5>& b) {
  tg::matmul(a, b);                                        // shows: <2, 3> | <4, 5>
  tg::add(a, b);                                           // shows: <2, 3> | <4, 5>
  static_cast<void>(a * b);                                // shows: <2, 3> | <4, 5>
  tg::reshape<7, 9>(a);                                    // shows: <2, 3> | 7, 9
  tg::transpose<1, 1>(a);                                  // shows: <2, 3> | 1, 1
  tg::sum<2>(b);                                           // shows: <4, 5>
  tg::broadcast<3, 7>(b);                                  // shows: <4, 5>
  const tg::Shaped<6, 7> turned = tg::transpose<1, 0>(a);  // shows: 3L?, 2 | 6, 7
}

void slips(const tg::Tensor& x) {
  tg::sum(x, 1.0);      // refused
  tg::sum(x, {});       // refused
  tg::max(x, true);     // refused
  tg::norm(x, 2);       // refused
  tg::softmax(x, 1.f);  // refused
}
