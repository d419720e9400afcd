package onnx

import "google.golang.org/protobuf/encoding/protowire"

// A message is the encoding of some fields of a protocol buffer. Its methods append one more, by its number.
type message []byte

func (m message) integer(field protowire.Number, x int) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(x))
}

func (m message) text(field protowire.Number, text string) message {
	return protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), text)
}

// nested appends a message, or plain bytes.
func (m message) nested(field protowire.Number, content []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), content)
}

// The numbers of fields in onnx.proto, by message.
const (
	modelIRVersion = 1
	modelProducer  = 2
	modelGraph     = 7
	modelOpset     = 8
	modelMetadata  = 14

	opsetDomain  = 1
	opsetVersion = 2

	entryKey   = 1
	entryValue = 2

	graphNode        = 1
	graphName        = 2
	graphInitializer = 5
	graphInput       = 11
	graphOutput      = 12

	nodeInput     = 1
	nodeOutput    = 2
	nodeName      = 3
	nodeOperator  = 4
	nodeAttribute = 5
	nodeDomain    = 7

	attributeName    = 1
	attributeInteger = 3
	attributeText    = 4
	attributeList    = 8 // of integers
	attributeTexts   = 9
	attributeKind    = 20

	tensorDimension = 1
	tensorElement   = 2
	tensorText      = 6
	tensorName      = 8
	tensorBytes     = 9

	portName = 1
	portType = 2

	typeTensor  = 1
	typeElement = 1
	typeShape   = 2

	shapeDimension = 1
	dimensionSize  = 1
	dimensionName  = 2
)

// An element is the type of a tensor's values.
type element int

const (
	float32s element = 1
	int64s   element = 7
	texts    element = 8
	float64s element = 11
)

// An attribute is a named setting of a node.
type attribute message

func newAttribute(name string, kind int) message {
	return message{}.text(attributeName, name).integer(attributeKind, kind)
}

func integer(name string, x int) attribute {
	const kind = 2
	return attribute(newAttribute(name, kind).integer(attributeInteger, x))
}

func text(name, value string) attribute {
	const kind = 3
	return attribute(newAttribute(name, kind).text(attributeText, value))
}

func integerList(name string, values []int) attribute {
	const kind = 7
	m := newAttribute(name, kind)
	for _, x := range values {
		m = m.integer(attributeList, x)
	}
	return attribute(m)
}

func textList(name string, values []string) attribute {
	const kind = 8
	m := newAttribute(name, kind)
	for _, value := range values {
		m = m.text(attributeTexts, value)
	}
	return attribute(m)
}

// port describes an input or output that has a row of so many values for each row of the table.
func port(name string, e element, width int) message {
	shape := message{}.
		nested(shapeDimension, message{}.text(dimensionName, "N")).
		nested(shapeDimension, message{}.integer(dimensionSize, width))
	tensor := message{}.integer(typeElement, int(e)).nested(typeShape, shape)
	return message{}.text(portName, name).nested(portType, message{}.nested(typeTensor, tensor))
}
