package dataset

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
)

func zipped(members ...string) string {
	var b bytes.Buffer
	archive := zip.NewWriter(&b)
	for i := 0; i < len(members); i += 2 {
		w, _ := archive.Create(members[i])
		_, _ = w.Write([]byte(members[i+1]))
	}
	_ = archive.Close()
	return b.String()
}

func inZstd(content string) string {
	w, _ := zstd.NewWriter(nil)
	return string(w.EncodeAll([]byte(content), nil))
}

func writeFolder(t *testing.T, files map[string]string) string {
	t.Helper()
	folder := t.TempDir()
	for name, content := range files {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func TestPackedFiles(t *testing.T) {
	lines := strings.SplitAfter(clean, "\n")
	for name, content := range map[string]string{
		"zstd": inZstd(clean),
		"zip":  zipped("a/", "", "a/b.csv", clean, "__MACOSX/a/._b.csv", "\x00"),
		"zip of shards": zipped("10.csv", lines[0]+lines[3]+lines[4],
			"9.csv", gzipped(lines[0]+lines[1]+lines[2])),
		"CR, and a final LF": strings.ReplaceAll(strings.TrimSpace(clean), "\n", "\r") + "\n",
	} {
		expect(t, name, rowsOf(loadText(t, content).Train), cleanRows)
	}
}

func TestWindows1252(t *testing.T) {
	s := loadText(t, "Gr\xf6\xdfe,y\n"+strings.Repeat("Bern,0.5\n", 300)+"Z\xfcrich,1\ncaf\xe9,2\n").Schema
	expect(t, "column", []any{s.Inputs[0].Name, s.Inputs[0].Categories},
		[]any{"Größe", []string{"Bern", "café", "Zürich"}})
	expectPredicted(t, s, "Größe\ncafé\n", []float64{0, 1, 0})
}

func TestOtherFormatsAreNamed(t *testing.T) {
	for content, name := range map[string]string{
		zipped("[Content_Types].xml", "<a/>", "xl/workbook.xml", "<a/>"): "xlsx",
		"% Iris\n\n@RELATION iris\n@attribute x real\n@data\n1,2\n3,4\n": "ARFF",
		`{"a": 1, "b": 2}` + "\n": "JSON",
		"ARROW1\x00\x00":          "Feather",
	} {
		expectError(t, refusal(t, content), name, "the formats are")
	}
}

func TestAFileThatUnpacksTooFarIsRefused(t *testing.T) {
	defer func(old int64) { input.AlwaysUnpacked = old }(input.AlwaysUnpacked)
	input.AlwaysUnpacked = 1 << 10
	content := strings.Repeat("1,1\n", 1<<20)
	for _, packed := range []string{gzipped(content), inZstd(content), zipped("a.csv", content)} {
		expectError(t, refusal(t, packed), "unpacks to more than the limit")
	}
}

func TestManyShardsInOrderWithFewDescriptors(t *testing.T) {
	files := map[string]string{"_SUCCESS": "", "part-empty": ""}
	var want []float64
	for i := range 900 {
		content := fmt.Sprintf("x,y\n%d,0.5\n", i)
		switch i % 3 {
		case 0:
			content = gzipped(content)
		case 1:
			content += strings.Repeat("\n", input.SmallFileBytes)
		}
		files[fmt.Sprint("part-", i)] = content
		want = append(want, float64(i))
	}
	folder := writeFolder(t, files)
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 200, Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Setrlimit(unix.RLIMIT_NOFILE, &limit) }()
	expect(t, "rows", firstColumn(rowsOf(mustLoad(t, options(folder)).Train)), want)
}

func TestTheLegacyRulesKeepShardsInTextOrder(t *testing.T) {
	o := options(writeFolder(t, map[string]string{"10": "10,0.5\n", "9": "9,0.5\n"}))
	o.LegacyRules = true
	expect(t, "rows", firstColumn(rowsOf(mustLoad(t, o).Train)), []float64{10, 9})
}

func TestKeyValueFoldersAreColumns(t *testing.T) {
	type row struct{ X, Y float64 }
	for _, content := range []string{"X,Y\n1,0.5\n", inParquet([]row{{1, 0.5}})} {
		folder := filepath.Join(writeFolder(t, map[string]string{
			"run=1/_SUCCESS":                                     "",
			"run=1/town=Le%20Mans/month=10/a":                    content,
			"run=1/town=Le%20Mans/month=2/a":                     content,
			"run=1/town=Nice/month=__HIVE_DEFAULT_PARTITION__/a": content,
		}), "run=1")
		for _, path := range []string{folder, folder + "/*", folder + "/*/*/a"} {
			d := mustLoad(t, options(path))
			expect(t, "columns", namesOf(d.Schema), []string{"X", "town", "month", "Y"})
			expect(t, "towns", d.Schema.Inputs[1].Categories, []string{"Le Mans", "Nice"})
			expect(t, "rows", rowsOf(d.Train), [][]float64{{1, 1, 0, 2, 0.5}, {1, 1, 0, 10, 0.5}, {1, 0, 1, 6, 0.5}})
			one := copiesOf(t, d.Schema, folder+"/town=Le%20Mans/month=2/a", "town", "month")
			expect(t, "one file's", one, []string{"Le Mans", "2"})
		}
	}
}

func TestDataDoesNotSpillIntoMemory(t *testing.T) {
	const tmpfs = "/dev/shm"
	o, packed := options(write(t, "a.csv", clean)), options(write(t, "a.csv", gzipped(clean)))
	disk := t.TempDir()
	if !frame.IsInMemory(tmpfs) || frame.IsInMemory(disk) {
		t.Skip("needs a tmpfs and a disk")
	}
	defer func(old []string) { frame.OtherTemporaryFolders = old }(frame.OtherTemporaryFolders)
	t.Setenv("TMPDIR", tmpfs)
	o.Memory, packed.Memory = 1, 1
	frame.OtherTemporaryFolders = []string{tmpfs, disk}
	expectNote(t, mustLoad(t, o), "mapped from a file in "+disk)
	frame.OtherTemporaryFolders = nil
	for _, o := range []*Options{o, packed} {
		_, err := Load(Alone{}, o)
		expectError(t, err, "set TMPDIR to a folder on a disk")
	}
}

func TestLIBSVMWithoutLabelsOrWithWeights(t *testing.T) {
	d := loadText(t, "1:0.5 1:3 2:4\n0:2 2:5\n")
	expect(t, "weighted rows", rowsOf(d.Train), [][]float64{{3, 4, 1}, {0, 5, 0}})
	expectNote(t, d, "weights are not used")
	expectPredicted(t, d.Schema, "1:1.5 2:2\n2:7\n", []float64{1.5, 2}, []float64{0, 7})
	expectPredicted(t, d.Schema, "2:7\n", []float64{0, 7})
	expectError(t, refusal(t, "1:1.5 2:2\n2:7\n"), "lacks labels")
}
