"""Evaluates podspecs in Ruby, with a mock of CocoaPods that records the attributes that they set."""

import json

from tests.support.commands import require_program, run_command

COCOAPODS_MOCK = r"""
require 'json'
module Pod
  class Spec
    SETTERS = %w[
      name version summary description homepage authors license source cocoapods_version static_framework
      swift_version module_name requires_arc xcconfig pod_target_xcconfig user_target_xcconfig
      default_subspecs source_files public_header_files private_header_files exclude_files resources
      vendored_frameworks vendored_libraries libraries frameworks weak_frameworks resource_bundles
      compiler_flags preserve_paths platforms prepare_command script_phase module_map
    ]
    SINGULARS = {
      'author' => 'authors', 'library' => 'libraries', 'framework' => 'frameworks', 'resource' => 'resources',
      'weak_framework' => 'weak_frameworks', 'vendored_framework' => 'vendored_frameworks',
      'resource_bundle' => 'resource_bundles'
    }
    attr_reader :fields
    def initialize(name = nil, parent = nil)
      @fields, @name, @parent = (name && !parent ? { 'name' => name } : {}), name, parent
      yield self if block_given?
    end
    SETTERS.each { |key| define_method("#{key}=") { |value| @fields[key] = value } }
    SINGULARS.each { |singular, plural| alias_method "#{singular}=", "#{plural}=" }
    %w[ios osx].each do |system|
      define_method(system) { Spec.new(system, self).tap { |part| part.share(@fields[system] ||= {}) } }
    end
    def prepare_command
      @fields['prepare_command']
    end
    def share(fields)
      @fields = fields
    end
    def platform=(pair)
      @fields['platforms'] = [[*pair, nil].first(2)].to_h { |name, version| [name.to_s, version] }
    end
    def deployment_target=(version)
      (@parent.fields['platforms'] ||= {})[@name] = version
    end
    def dependency(name, *versions)
      (@fields['dependencies'] ||= {})[name] = versions
    end
    def subspec(name, &block)
      (@fields['subspecs'] ||= []) << Spec.new(name, &block).fields
    end
  end
  Specification = Spec
end
specs = ARGV.map do |path|
  Dir.chdir(File.dirname(path)) { eval(File.read(path, encoding: 'bom|utf-8'), binding, path).fields }
end
specs.each { |fields| fields.reject! { |key, value| %w[ios osx].include?(key) && value.empty? } }
puts JSON.generate(specs)
"""


def evaluate_podspecs(paths):
    """Return the attributes of each of `paths` in CocoaPods' JSON format. Fail on an unknown attribute."""
    return json.loads(
        run_command(
            require_program("ruby"), "-e", COCOAPODS_MOCK, *paths, cwd=paths[0].parent, encoding="utf-8"
        )
    )


def evaluate_podspec(path):
    return evaluate_podspecs([path])[0]
