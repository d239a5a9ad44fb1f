#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <vector>

namespace shop {
template <typename T> __attribute__((noinline)) T total(const std::vector<T> &items) {
    T sum{};
    for (const T &item : items)
        sum += item;
    return sum;
}

struct Ledger {
    std::map<std::string, long> rows;
    __attribute__((noinline)) void add(int key) { add(std::to_string(key)); }
    __attribute__((noinline)) void add(const std::string &key) { rows[key]++; }
};
}

int main() {
    long result = 0;
    for (int round = 0; round < 1500; round++) {
        shop::Ledger ledger;
        std::vector<long> items;
        for (int i = 0; i < 500; i++) {
            ledger.add(i * 7919 % 1000);
            items.push_back(std::chrono::steady_clock::now().time_since_epoch().count() % 977);
        }
        std::sort(items.begin(), items.end(), [](long x, long y) { return x > y; });
        result += shop::total(items);
    }
    return result == 1;
}
