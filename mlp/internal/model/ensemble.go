package model

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/convoy/convoy/internal/tensors"
)

// MaxMembers is the most networks in an ensemble.
const MaxMembers = 100

// membersKey is the metadata that counts an ensemble's members. A single network has none.
const membersKey = "members"

func memberPrefix(member int) string { return fmt.Sprintf("members.%d.", member) }

// Join returns the ensemble of networks that have one architecture and one schema.
// It predicts the mean of their last layers' outputs, and has their tensors under prefixes.
func Join(members []*Model) *Model {
	first := members[0]
	m := &Model{Net: first.Net, Schema: first.Schema, members: members}
	m.Metadata = maps.Clone(first.Metadata)
	m.Metadata[membersKey] = strconv.Itoa(len(members))
	byName := func(a, b tensors.Tensor) int { return strings.Compare(a.Name, b.Name) }
	for i, member := range members {
		for _, t := range slices.SortedFunc(slices.Values(member.Tensors), byName) {
			t.Name = memberPrefix(i) + t.Name
			m.Tensors = append(m.Tensors, t)
		}
	}
	return m
}

// Members returns the networks of an ensemble, or else the model itself.
func (m *Model) Members() []*Model {
	if m.members == nil {
		return []*Model{m}
	}
	return m.members
}

// findMembers divides the tensors of a file that holds an ensemble.
func (m *Model) findMembers() error {
	text, isEnsemble := m.Metadata[membersKey]
	if !isEnsemble {
		return nil
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 || count > MaxMembers {
		return fmt.Errorf("its metadata is damaged: it has %.20q members, not from 1 to %d", text, MaxMembers)
	}
	metadata := maps.Clone(m.Metadata)
	delete(metadata, membersKey)
	for i := range count {
		member := &Model{Net: m.Net, Schema: m.Schema, Metadata: metadata}
		prefix := memberPrefix(i)
		for _, t := range m.Tensors {
			if name, isOwn := strings.CutPrefix(t.Name, prefix); isOwn {
				t.Name = name
				member.Tensors = append(member.Tensors, t)
			}
		}
		m.members = append(m.members, member)
	}
	return nil
}

// EachMember returns what build makes of each of the model's members.
func (m *Model) EachMember[V any](build func(member *Model) (V, error)) (all []V, err error) {
	for i, member := range m.Members() {
		value, err := build(member)
		if err != nil && m.members != nil {
			err = fmt.Errorf("member %d: %w", i+1, err)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, value)
	}
	return all, nil
}
