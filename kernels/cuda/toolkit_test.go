package cuda

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/cudatest"
)

// shapeOf names what the calling convention sees of a type: its class and size, and for a pointer those of its target.
func shapeOf(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[handle]() || t.Kind() == reflect.UnsafePointer:
		return "Pointer<Any>"
	case t.Kind() == reflect.Struct:
		return fmt.Sprintf("Struct<%d>", t.Size())
	case t.Kind() == reflect.String:
		return "Pointer<Integer<1>>"
	case t.Kind() == reflect.Pointer:
		return "Pointer<" + shapeOf(t.Elem()) + ">"
	case t.Kind() == reflect.Float32:
		return "float"
	}
	return fmt.Sprintf("Integer<%d>", t.Size())
}

const matcher = `
#include <cublasLt.h>
#include <cuda.h>
#include <nccl.h>
#include <cstddef>
#include <nvml.h>
#include <nvrtc.h>
#include <string_view>
#include <type_traits>
struct Any;
template <class> struct Pointer;
template <int> struct Integer;
template <int> struct Struct;
static_assert(offsetof(cublasLtMatmulHeuristicResult_t, algo) == 0);
static_assert(offsetof(nvmlUtilization_t, memory) == 4 && sizeof(nvmlUtilization_t) == 8);
template <class Go, class C> constexpr bool fits = std::is_same_v<Go, C>;
template <class C> constexpr bool fits<Any, C> = true;
template <int size, class C> constexpr bool fits<Integer<size>, C> = (std::is_integral_v<C> || std::is_enum_v<C>) && sizeof(C) == size;
template <int size, class C> constexpr bool fits<Struct<size>, C> = std::is_class_v<C> && sizeof(C) == size;
template <> constexpr bool fits<Integer<16>, CUuuid> = sizeof(CUuuid) == 16;
template <> constexpr bool fits<Integer<1>, void> = true;
template <class Go, class C> constexpr bool fits<Pointer<Go>, C*> = fits<Go, std::remove_cv_t<C>>;
template <class... Go> struct Signature {
  template <class R, class... C> static constexpr bool of(R (*)(C...)) { return each<R, C...>(); }
  template <class... C> static constexpr bool each() { return (fits<Go, C> && ...); }
};
#define TEXT(name) #name
#define CURRENT(name) std::string_view(TEXT(name))
`

func TestBindingsMatchTheHeaders(t *testing.T) {
	cudatest.Toolkit(t)
	checks, version := matcher, regexp.MustCompile(`_v\d$`)
	for _, api := range []any{driver, nvrtc, cublas, nccl, nvml} {
		for field := range reflect.TypeOf(api).Fields() {
			name, shapes := strings.Fields(field.Tag.Get("c"))[0], []string{shapeOf(field.Type.Out(0))}
			for parameter := range field.Type.Ins() {
				shapes = append(shapes, shapeOf(parameter))
			}
			// The header's macros must turn the plain name into the symbol that is bound.
			checks += fmt.Sprintf("static_assert(CURRENT(%s) == %q);\n", version.ReplaceAllString(name, ""), name)
			checks += fmt.Sprintf("static_assert(Signature<%s>::of(%s));\n", strings.Join(shapes, ", "), name)
		}
	}
	api, err := os.ReadFile("api.go")
	constants := regexp.MustCompile(`(?m)^\t\w+ += (-?\d+) *(?:// (\w+))?$`).FindAllSubmatch(api, -1)
	if err != nil || len(constants) == 0 {
		t.Fatal("api.go has no constants: ", err)
	}
	for _, constant := range constants {
		checks += fmt.Sprintf("static_assert(%s == %s);\n", constant[2], constant[1])
	}
	compiler := cudatest.Compiler("-fsyntax-only", "-x", "c++", "-")
	compiler.Stdin = strings.NewReader(checks)
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
