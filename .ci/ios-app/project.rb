# Writes App.xcodeproj in the current directory, with the xcodeproj gem that comes with CocoaPods.
require 'xcodeproj'

project = Xcodeproj::Project.new('App.xcodeproj')
app = project.new_target(:application, 'App', :ios, '15.0')
app.add_file_references([project.new_file('main.m')])

# No linker flag and no strip style: those must come from the pod.
app.build_configurations.each do |configuration|
  configuration.build_settings.delete('ASSETCATALOG_COMPILER_APPICON_NAME')
  configuration.build_settings.merge!(
    'PRODUCT_NAME' => 'App',
    'PRODUCT_BUNDLE_IDENTIFIER' => 'org.example.tflite-forge-check',
    'GENERATE_INFOPLIST_FILE' => 'YES',
    'MARKETING_VERSION' => '1.0',
    'CURRENT_PROJECT_VERSION' => '1',
    'DEAD_CODE_STRIPPING' => 'YES',
    'LD_RUNPATH_SEARCH_PATHS' => '$(inherited) @executable_path/Frameworks',
    # CocoaPods' scripts copy frameworks and resources into the app.
    'ENABLE_USER_SCRIPT_SANDBOXING' => 'NO'
  )
end
project.save

scheme = Xcodeproj::XCScheme.new
scheme.add_build_target(app)
scheme.save_as(project.path, 'App', true)
